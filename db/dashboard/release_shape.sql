SELECT * FROM @release_cells c WHERE shape = :shape ORDER BY batch
