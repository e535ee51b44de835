SELECT p.id AS proof, p.release, r.simulated, d.*
FROM proofs p JOIN report_releases r USING (release), jsonb_to_record(p.document) AS d (
    created_at text, model text, tp integer, device text, vllm_version text, serve_flags text,
    lora_rank integer, max_loras integer, input_tokens integer, output_tokens integer,
    real_weights boolean, together boolean, seconds float8, baseline text, arms jsonb, loads jsonb)
WHERE p.release = :release AND (:model IS NULL OR d.model = :model)
    AND (:tp IS NULL OR d.tp = :tp::bigint)
ORDER BY p.id DESC
