// `status --selector`: a row for each container of many pods, and what holds each up.
import * as v from 'valibot';
import { Limiter } from '../io/tasks.js';
import { withDeadline } from '../io/time.js';
import { print } from '../log/output.js';
import { printable } from '../log/text.js';
import { type Place, REACH_MS, Remote, type Selection, selectPods } from '../pods/kubectl.js';
import { findOwnWrappers, instancesOf } from '../pods/own-wrappers.js';
import { type Container, inAskingOrder, NO_WRAPPER, type Pod } from '../pods/spec.js';
import type { Environment } from '../values/basic.js';
import { shownState, troublesOf } from './render.js';
import { makeReport } from './report.js';
import { formatTable } from './terminal.js';

const ENTRY = v.looseObject({
  name: v.nullable(v.string()),
  state: v.string(),
  exitCode: v.nullable(v.number()),
  reason: v.nullable(v.string()),
  troubles: v.array(v.string()),
});
type Entry = v.InferOutput<typeof ENTRY>;

/** One element of `--json`. A wrapper's row also has the fields of a plain `status`. */
type Row = Entry & { pod: string; uid: string; container: string | null };

/** The states of the rows that could not be read. */
const UNREAD = ['no-wrapper', 'unreachable'];

export async function showPods(selection: Selection, parallelism: number, isJson: boolean): Promise<number> {
  const pods = await selectPods(selection);
  const limiter = new Limiter(parallelism);
  const byPod: Row[][] = [];
  pods.forEach((pod, place) => limiter.add(async () => void (byPod[place] = await readPod(selection, pod))));
  await limiter.drained();
  const rows = byPod.flat();
  await print(isJson ? `${printable(JSON.stringify(rows))}\n` : formatRows(rows));
  return rows.some(({ state }) => UNREAD.includes(state)) ? 1 : 0;
}

/** What `showPods` runs inside each container. */
export async function answerFromPod(json: string, env: Environment): Promise<number> {
  const entries: object[] = [];
  const found = await findOwnWrappers(json, env);
  for (const { layout, all, own } of found) {
    const report = makeReport(all, layout);
    for (const { name } of own) {
      const entry = report.entries.find((one) => one.name === name);
      const absent = { ...entryWith('absent', `${name} has no tombstone in ${layout.directory}`), name };
      entries.push(entry ? { ...entry, troubles: troublesOf(entry, report) } : absent);
    }
  }
  await print(`${JSON.stringify({ entries, taken: instancesOf(found) })}\n`);
  return 0;
}

async function readPod(selection: Selection, pod: Pod): Promise<Row[]> {
  const rows: Row[] = [];
  const add = (container: string | null, entry: Entry): number =>
    rows.push({ pod: pod.name, uid: pod.uid, container, ...entry });
  if (!pod.containers.some(({ wrapper }) => wrapper)) add(null, entryWith('no-wrapper', NO_WRAPPER));
  if (pod.isTerminating) add(null, entryWith('terminating', 'the pod is being deleted'));
  const taken: string[] = [];
  for (const container of inAskingOrder(pod.containers)) {
    const { name, wrapper, down, isSetup } = container;
    // A container with no wrapper is shown only while it may be what the pod is waiting for.
    if (!down && !wrapper && !isSetup) continue;
    if (down?.exitCode === 0 && (isSetup || !wrapper)) continue;
    const entries = wrapper && !down ? await readContainer(selection, { pod, container: name, wrapper }, taken) : [];
    for (const entry of entries.length > 0 ? entries : [fromKubelet(container)]) add(name, entry);
  }
  return rows;
}

async function readContainer(selection: Selection, place: Place, taken: string[]): Promise<Entry[]> {
  let entries: Entry[] | undefined;
  const remote = new Remote(selection, place, { args: ['status'], input: false, taken }, (message) => {
    const read = v.safeParse(v.object({ entries: v.array(ENTRY), taken: v.array(v.string()) }), message);
    if (read.success) entries = read.output.entries;
    if (read.success) taken.push(...read.output.taken);
  });
  const outcome = await withDeadline(REACH_MS, undefined, () => remote.ended);
  remote.kill();
  return entries ?? [entryWith('unreachable', `${place.container}: ${outcome.ok ? outcome.value : outcome.error}`)];
}

function fromKubelet({ name, down, isSetup }: Container): Entry {
  if (!down) return entryWith('running', isSetup ? `the init container ${name} is still running` : undefined);
  const { reason, message, exitCode } = down;
  const isTrouble = exitCode !== 0 && (reason !== 'PodInitializing' || message !== '');
  const oneLine = message.trim().replace(/\r?\n/g, '; ');
  const trouble = isTrouble ? [name, reason, oneLine].filter(Boolean).join(': ') : undefined;
  return {
    ...entryWith(exitCode === undefined ? 'not-running' : 'exited', trouble),
    exitCode: exitCode ?? null,
    reason,
  };
}

function entryWith(state: string, trouble: string | undefined): Entry {
  return { name: null, state, exitCode: null, reason: null, troubles: trouble === undefined ? [] : [trouble] };
}

function formatRows(rows: readonly Row[]): string {
  const cells = rows.map((row) =>
    [row.pod, row.uid, row.container, row.name, shownState(row), row.exitCode, row.reason].map((cell) =>
      String(cell ?? '-'),
    ),
  );
  const table = formatTable([['POD', 'UID', 'CONTAINER', 'NAME', 'STATE', 'CODE', 'REASON'], ...cells]);
  const troubles = rows.flatMap(({ pod, troubles }) => troubles.map((trouble) => printable(`${pod}: ${trouble}`)));
  return `${[...table, ...(troubles.length > 0 ? ['', ...new Set(troubles)] : [])].join('\n')}\n`;
}
