// Comparisons of real servers, each beside what was predicted.
import { joined } from "./dom.js";
import { count, plural, times } from "./format.js";
import { figure, table, twoLines } from "./table.js";
import { badge, card, moment, muted } from "./widgets.js";

const signedMs = (ms) => (ms == null ? "–" : `${ms > 0 ? "+" : ""}${ms.toFixed(2)} ms`);

const withSpread = (decimals) => (interval) => [
  interval.median.toFixed(decimals),
  muted(` ± ${(interval.high - interval.median).toFixed(decimals)}`),
];

function armNote({ flags, files_loaded: files, greedy }, baseline) {
  const answers = greedy && !baseline && `${greedy.same} of ${greedy.prompts} answers the same`;
  return [flags, files > 0 && `${plural(files, "file")} loaded`, answers]
    .filter(Boolean)
    .join(", ");
}

// A series' first comparison is with the baseline, which itself has none.
const rowsOf = (proof) =>
  proof.loads.flatMap(({ users, arms }) =>
    arms.map((series, index) => ({
      users,
      note: armNote(proof.arms[index], series.arm === proof.baseline),
      wrong: proof.arms[index].greedy?.differ,
      ...series,
      ...series.comparisons[0],
    })),
  );

const columns = (proof) => [
  figure("Users", "users", count),
  { name: "Arm", show: (row) => twoLines(row.arm, row.note) },
  figure("Tokens/s", "tokens_per_s", withSpread(0)),
  figure(`Over ${proof.baseline}`, "ratio", (ratio) => times(ratio?.median)),
  {
    name: "Verdict",
    show: (row) => (row.wrong ? badge("answers differ", "bad") : row.verdict && badge(row.verdict)),
  },
  figure("First token, ms", "ttft_ms", withSpread(1)),
  figure("Between tokens, ms", "itl_ms", withSpread(2)),
  figure("Proved change", "itl_change_ms", signedMs),
  figure("Predicted", "predicted_change_ms", signedMs),
];

const setting = (proof) => [
  `vLLM ${proof.vllm_version} on ${proof.device}`,
  `${proof.real_weights ? "real" : "dummy"} weights`,
  proof.lora_rank && `${plural(proof.max_loras, "adapter")} of rank ${proof.lora_rank}`,
  `${count(proof.input_tokens)} tokens in and ${count(proof.output_tokens)} out`,
  proof.serve_flags,
  moment(proof.created_at),
];

export const proofCards = (proofs) =>
  proofs.map((proof) =>
    card(
      {
        title: `Proof ${proof.proof}: ${proof.model} at tp ${proof.tp}`,
        hint: joined(setting(proof), " · "),
      },
      table(columns(proof), rowsOf(proof)),
    ),
  );
