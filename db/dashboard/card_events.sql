SELECT at, state, reason, driver, (SELECT simulated FROM cards WHERE id = :card) AS simulated
FROM card_events
WHERE card_id = :card AND at >= :since::timestamptz AND at < :until::timestamptz
ORDER BY id DESC
