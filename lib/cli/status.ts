import { readdirSync } from 'node:fs';
import { type Layout, listDirectory } from '../graveyard/format/layout.js';
import { PeerWatch } from '../graveyard/read/peer-watch.js';
import { watchDirectories } from '../io/file-events.js';
import { errorCause, Failure } from '../log/errors.js';
import { createLog } from '../log/logger.js';
import { print } from '../log/output.js';
import { printable } from '../log/text.js';
import type { Host } from '../process/host.js';
import { renderReport, renderScreen } from '../status/render.js';
import { makeReport, type Report } from '../status/report.js';
import { describeTerminal } from '../status/terminal.js';
import { isName } from '../values/basic.js';
import { addGraveyardOptions, createCommand, parseCommand } from './command.js';
import { addPodOptions } from './pod-options.js';

const CLEAR_SCREEN = '\x1b[H\x1b[J';
/** With wrapping off, the terminal cuts a long line. A second row would push the top off the screen. */
const [WRAP_OFF, WRAP_ON] = ['\x1b[?7l', '\x1b[?7h'];

export async function run(host: Host): Promise<number> {
  const command = createCommand(
    'status',
    'Shows the wrappers of a graveyard: their states, a timeline, and what each is waiting for.',
    'epitaph status --watch\n  epitaph status --selector app=db --namespace shop',
  )
    .option('--json', 'Print an array of {name, state, exitCode, reason, ...}. With --watch, one array a line.')
    .option('--watch', 'Keep the output up to date until interrupted.');
  const graveyard = addGraveyardOptions(command, host.env);
  const pods = addPodOptions(command, host.env, 'watch');
  if (!(await parseCommand(command, host))) return 0;
  const { json, watch } = command.opts<{ json?: true; watch?: true }>();
  const { selection, inPod, parallelism } = pods();
  if (selection) return (await import('../status/pods.js')).showPods(selection, parallelism, json === true);
  if (inPod !== undefined) return (await import('../status/pods.js')).answerFromPod(inPod, host.env);
  const layout = await graveyard();

  const peers = new PeerWatch({ layout, log: createLog() });
  const look = async (): Promise<Report> => {
    await peers.discover(layout.names());
    await peers.resync();
    return makeReport([...peers.trackers.values()], layout);
  };
  const format = (report: Report): string =>
    json
      ? `${printable(JSON.stringify(report.entries))}\n`
      : renderReport(report, Date.now(), describeTerminal(host.env)) || nothingIn(layout);

  if (!watch) {
    assertReadable(layout);
    await print(format(await look()));
    return 0;
  }
  const redraws = !json && describeTerminal(host.env).isTerminal;
  let shown = '';
  await drawOnChange(layout.directory, async () => {
    const report = await look();
    if (redraws) {
      const screen = renderScreen(report, Date.now(), describeTerminal(host.env));
      return print(CLEAR_SCREEN + (screen ? WRAP_OFF + screen + WRAP_ON : nothingIn(layout)));
    }
    const previous = shown;
    shown = JSON.stringify(report);
    return shown === previous || print((previous && !json ? '\n' : '') + format(report));
  });
  return 0;
}

function assertReadable({ directory }: Layout): void {
  try {
    readdirSync(directory);
  } catch (error) {
    throw new Failure(
      `cannot read the graveyard ${directory} (${errorCause(error)}): check --graveyard and --run-id`,
      1,
    );
  }
}

function nothingIn({ directory }: Layout): string {
  const ids = listDirectory(`${directory}/.runs`).slice(0, 10);
  return `${printable(`No tombstones in ${directory}${ids.length > 0 ? `: try --run-id with ${ids.join(', ')}` : ''}`)}\n`;
}

const REDRAW_MS = 1000;

/**
 * Calls `draw` whenever a tombstone changes, and every second for the clock and for what the file events miss.
 * Changes that come during a call lead to one more. Resolves when `draw` returns false.
 */
async function drawOnChange(directory: string, draw: () => Promise<boolean>): Promise<void> {
  let isStale: boolean;
  let wake = (): void => undefined;
  const changed = (): void => {
    isStale = true;
    wake();
  };
  const stopWatching = watchDirectories([directory], {
    changed: (name) => (name === undefined || isName(name)) && changed(),
    // The redraw every second is enough when inotify has run out.
    failed: () => undefined,
  });
  const clock = setInterval(changed, REDRAW_MS);
  for (isStale = false; await draw(); isStale = false) {
    if (!isStale) await new Promise<void>((resolve) => (wake = resolve));
  }
  clearInterval(clock);
  stopWatching();
}
