-- The row `c` as a square of a heat map.
json_strip_nulls(json_build_object(
    'cell', c.cell, 'batch', c.batch, 'state', c.state, 'note', c.note,
    'environment', c.environment, 'config', c.config, 'speedup', c.speedup, 'time_us', c.time_us,
    'default_us', c.default_us, 'shipped_us', c.shipped_us, 'vendor_us', c.vendor_us,
    'stock_us', c.stock_us, 'served_us', c.served_us))
