-- The card's tasks that ended in the chosen time.
SELECT * FROM tasks
WHERE card_id = :card AND finished_at >= :since::timestamptz AND finished_at < :until::timestamptz
