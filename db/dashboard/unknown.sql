-- Names what a route's path asks for and the database lacks.
SELECT 'campaign ' || :campaign AS name
WHERE NOT EXISTS (SELECT FROM campaigns WHERE id = :campaign::bigint)
    AND :campaign IS NOT NULL
UNION ALL
SELECT 'shape ' || :shape WHERE NOT EXISTS (SELECT FROM problems WHERE id = :shape::bigint)
    AND :shape IS NOT NULL
UNION ALL
SELECT 'cell ' || :cell WHERE NOT EXISTS (SELECT FROM cells WHERE id = :cell::bigint)
    AND :cell IS NOT NULL
UNION ALL
SELECT 'card ' || :card WHERE NOT EXISTS (SELECT FROM cards WHERE id = :card::bigint)
    AND :card IS NOT NULL
UNION ALL
SELECT 'release ' || number FROM unnest(ARRAY[:release::bigint, :from::bigint, :to::bigint]) number
WHERE number IS NOT NULL AND NOT EXISTS (SELECT FROM releases WHERE id = number)
