-- What the user's vLLM runs for the cell's layer without tunefleet, timed in the same final. Times
-- are of the whole layer. `served_us` is the layer with the winner, and `floor_us` the time that
-- the card takes to read the layer's bytes. `stock_note` says why a time is missing.
ALTER TABLE decisions
    ADD COLUMN stock_class text,
    ADD COLUMN stock_us double precision,
    ADD COLUMN served_us double precision,
    ADD COLUMN stock_runs_kernel boolean,
    ADD COLUMN stock_note text,
    ADD COLUMN floor_us double precision;
