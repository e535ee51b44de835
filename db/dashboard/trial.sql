-- The row `page` in full.
SELECT finished_at, campaign, kernel, label, cell, batch, phase, environment, simulated, host, card,
    uuid, status, time_us, eager_us, error, compile_seconds, registers, spill_bytes, clock_mhz,
    temperature_c, disturbed, message, config
FROM report_trials WHERE task = page.task AND ordinal = page.ordinal
