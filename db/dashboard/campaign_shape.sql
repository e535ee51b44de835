SELECT * FROM @campaign_cells c WHERE shape = :shape ORDER BY batch
