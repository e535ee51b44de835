SELECT * FROM report_changes
WHERE (:device IS NULL OR device_model = :device) AND (:channel IS NULL OR channel = :channel)
ORDER BY change DESC
