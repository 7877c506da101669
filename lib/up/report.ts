// What a failed run ends with. In a long CI log the cause is far up, among the lines of other processes.
import type { Layout } from '../graveyard/format/layout.js';
import { Diagnosis, faultOf } from '../graveyard/read/diagnosis.js';
import { PeerWatch } from '../graveyard/read/peer-watch.js';
import { withDeadline } from '../io/time.js';
import { printable } from '../log/text.js';
import { tableOf } from '../status/render.js';
import { makeReport } from '../status/report.js';

const READ_TIMEOUT_MS = 2000;

interface FailureReport {
  cause: string;
  /** The last lines of the process to blame, and the table of `status`. */
  details: string;
}

export async function reportFailure(
  failed: string,
  names: readonly string[],
  layout: Layout,
  lastLinesOf: (name: string) => string[],
): Promise<FailureReport> {
  const watch = new PeerWatch({ layout, log: () => undefined });
  await withDeadline(READ_TIMEOUT_MS, undefined, () => watch.discover([...names]).then(() => watch.resync()));
  const trackers = [...watch.trackers.values()];
  const diagnosis = new Diagnosis(trackers);
  // The wrappers appear all at once, so the order of their appearance would differ from run to run.
  const entries = makeReport(trackers, layout).entries.sort((a, b) => names.indexOf(a.name) - names.indexOf(b.name));
  // A tracker that is closed no longer knows that its wrapper was killed.
  watch.close();

  const root = diagnosis.chainOfCauses(failed).at(-1) ?? failed;
  const lines = lastLinesOf(root).map((line) => `  ${root} | ${printable(line.replaceAll('\t', '    '))}`);
  const table = tableOf(entries, Date.now(), { paint: (_, text) => text });
  const sections = [...(lines.length > 0 ? [[`The last lines of ${root}:`, ...lines]] : []), table];
  return {
    cause: faultOf(root, diagnosis.wrappers.get(root)),
    details: sections.map((section) => `\n${section.join('\n')}\n`).join(''),
  };
}
