SELECT * FROM report_releases
WHERE (:device IS NULL OR device_model = :device) AND (:channel IS NULL OR channel = :channel)
    AND (:current IS NULL OR current = :current::boolean)
ORDER BY release DESC;

SELECT (SELECT name FROM campaigns WHERE id = page.campaign) AS campaign_name,
    files, entries
FROM releases WHERE id = page.release
