SELECT a.*, busy.campaign FROM report_cards a LEFT JOIN (
    SELECT k.card_id AS card, min(c.id) AS campaign
    FROM campaigns c JOIN jobs j ON j.campaign_id = c.id JOIN tasks k ON k.job_id = j.id
    WHERE c.state = 'running' AND k.state = 'leased' GROUP BY 1) busy USING (card)
WHERE :device IS NULL OR device_model = :device
ORDER BY state NOT IN ('quarantined', 'slow'), state = 'offline', host, uuid
