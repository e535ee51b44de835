SELECT * FROM report_releases
WHERE (:device IS NULL OR device_model = :device) AND (:channel IS NULL OR channel = :channel)
    AND (:current IS NULL OR current = :current::boolean)
ORDER BY release DESC;

SELECT (SELECT name FROM campaigns WHERE id = page.campaign) AS campaign_name,
    (SELECT count(*) FROM release_files WHERE release = page.release) AS files,
    (SELECT count(*) FROM release_entries WHERE release = page.release) AS entries
