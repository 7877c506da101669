import { readdirSync } from 'node:fs';
import { type Layout, listDirectory } from '../graveyard/format/layout.js';
import { PeerWatch } from '../graveyard/read/peer-watch.js';
import { errorCause, Failure } from '../log/errors.js';
import { createLog } from '../log/logger.js';
import { print } from '../log/output.js';
import { printable } from '../log/text.js';
import type { Host } from '../process/host.js';
import { renderReport, renderScreen } from '../status/render.js';
import { makeReport, type Report } from '../status/report.js';
import { describeTerminal } from '../status/terminal.js';
import { createCommand, parseCommand } from './command.js';
import { addGraveyardOptions } from './graveyard.js';

const CLEAR_SCREEN = '\x1b[H\x1b[J';
/** With wrapping off, the terminal cuts a long line. A second row would push the top off the screen. */
const [WRAP_OFF, WRAP_ON] = ['\x1b[?7l', '\x1b[?7h'];

export async function run(host: Host): Promise<number> {
  const command = createCommand(
    'status',
    'Shows the wrappers of a graveyard: their states, a timeline, and what each is waiting for.',
    'kubectl exec my-pod -c job -- /epitaph/epitaph status',
  )
    .option('--json', 'Print an array of {name, state, exitCode, reason, ...}. With --watch, one array a line.')
    .option('--watch', 'Keep the output up to date until interrupted.');
  const graveyard = addGraveyardOptions(command, host.env);
  if (!(await parseCommand(command, host))) return 0;
  const { json, watch } = command.opts<{ json?: true; watch?: true }>();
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
  const { drawOnChange } = await import('../status/follow.js');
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
