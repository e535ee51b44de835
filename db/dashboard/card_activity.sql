-- The chosen time in 48 equal steps.
WITH span AS (SELECT :since::timestamptz AS start,
    extract(epoch FROM :until::timestamptz - :since::timestamptz)::float8 / 48 AS seconds),
work AS (
    SELECT floor(extract(epoch FROM finished_at - start)::float8 / seconds) AS step,
        sum(trials) AS trials, sum(failures) AS failures, avg(clock_mhz)::real AS clock_mhz,
        max(temperature_c) AS temperature_c
    FROM @card_tasks k, span GROUP BY 1),
pace AS (
    SELECT floor(extract(epoch FROM at - start)::float8 / seconds) AS step,
        exp(-avg(ln(ratio)))::real AS speed_against_peers
    FROM @card_paces p, span GROUP BY 1)
SELECT start + step * seconds * interval '1 second' AS at, coalesce(trials, 0) AS trials,
    coalesce(failures, 0) AS failures, clock_mhz, temperature_c, speed_against_peers,
    (SELECT simulated FROM cards WHERE id = :card) AS simulated
FROM span, generate_series(0, 47) step LEFT JOIN work USING (step) LEFT JOIN pace USING (step)
ORDER BY step
