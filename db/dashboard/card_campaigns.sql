SELECT j.campaign_id AS campaign, sum(trials) AS trials, sum(failures) AS failures,
    min(first) AS first_at, max(last) AS last_at
FROM (SELECT job_id, sum(trials) AS trials, sum(failures) AS failures, min(finished_at) AS first,
        max(finished_at) AS last FROM @card_tasks k GROUP BY 1) k JOIN jobs j ON j.id = k.job_id
GROUP BY 1 ORDER BY 1 DESC;

SELECT name, mode, state, simulated FROM report_campaigns WHERE campaign = page.campaign
