SELECT seconds, mean_speedup, binaries, simulated FROM report_progress
WHERE campaign = :campaign ORDER BY seconds
