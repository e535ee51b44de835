SELECT a.*, :since::timestamptz AS since, :until::timestamptz AS until, sums.*,
    (SELECT count(*) FROM card_events WHERE card_id = a.card AND state = 'quarantined'
        AND at >= :since::timestamptz AND at < :until::timestamptz) AS quarantines,
    (SELECT exp(-avg(ln(ratio)))::real FROM @card_paces p) AS speed_against_peers
FROM report_cards a, (
    SELECT coalesce(sum(trials), 0) AS trials, coalesce(sum(failures), 0) AS failures,
        count(*) FILTER (WHERE state = 'expired') AS lost_tasks,
        avg(clock_mhz)::real AS mean_clock_mhz, max(temperature_c) AS hottest_c
    FROM @card_tasks k) sums
WHERE a.card = :card
