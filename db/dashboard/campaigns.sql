SELECT * FROM report_campaigns
WHERE (:state IS NULL OR state = :state) AND (:device IS NULL OR device_model = :device)
    AND (:model IS NULL OR
         campaign IN (SELECT campaign_id FROM @campaign_models m WHERE model = :model))
    AND (:until IS NULL OR created_at < :until::timestamptz)
    AND (:since IS NULL OR coalesce(finished_at, 'infinity') >= :since::timestamptz)
ORDER BY state = 'running' DESC, campaign DESC
