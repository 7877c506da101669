import { readValue } from '../config/settings.js';
import type { Layout } from '../graveyard/format/layout.js';
import { isAlive } from '../graveyard/format/peer.js';
import type { PeerTracker } from '../graveyard/read/peer-tracker.js';
import { PeerWatch } from '../graveyard/read/peer-watch.js';
import type { NotifyError, NotifyResult } from '../graveyard/write/lifeline-server.js';
import { requestNotifier } from '../graveyard/write/requests.js';
import { Limiter } from '../io/tasks.js';
import { withDeadline } from '../io/time.js';
import { Failure } from '../log/errors.js';
import { createLog } from '../log/logger.js';
import { print } from '../log/output.js';
import { didYouMean, printable } from '../log/text.js';
import type { Host } from '../process/host.js';
import { clockTime, formatTable } from '../status/terminal.js';
import { BadValue, type Duration, parseDuration, parseLimit, parseName } from '../values/basic.js';
import { addGraveyardOptions, createCommand, parseCommand, readList } from './command.js';

/** One element of `--json`. */
interface Answer {
  name: string;
  start: string | null;
  end: string | null;
  success: boolean;
  error: NotifyError | null;
  message: string | null;
}

export async function run(host: Host): Promise<number> {
  const command = createCommand(
    'notify',
    'Asks every live wrapper that declares a notifier to run it. Exits 0 only if all of them succeeded.',
    'epitaph notify reload --to proxy --timeout 5s',
  )
    .argument('<NOTIFIER>', 'A name given to --notifier.')
    .option('--to <NAMES>', 'Ask these wrappers, and no others.', (text, all: string[] = []) => [...all, text])
    .option('--parallelism <N>', 'How many to ask at once.', 'unlimited')
    .option('--timeout <DURATION>', 'How long to wait for each answer.', '30s')
    .option('--json', 'Print an array of {name, start, end, success, error, message}.');
  const graveyard = addGraveyardOptions(command, host.env);
  if (!(await parseCommand(command, host))) return 0;
  const options = command.opts<{ to?: string[]; parallelism: string; timeout: string; json?: true }>();
  const layout = await graveyard();
  const notifier = readValue('notify', command.args[0] ?? '', parseName);
  const to = options.to && readList('--to', options.to, parseName);
  const limiter = new Limiter(readValue('--parallelism', options.parallelism, parseParallelism));
  const timeout = readValue('--timeout', options.timeout, parseDuration);

  const watch = new PeerWatch({ layout, log: createLog() });
  if (to) watch.follow(to);
  else await watch.discover(layout.withHeartbeats().sort());
  await watch.resync();
  const known = to ? watch.addressees(to) : [...watch.trackers.values()];
  const declared = ({ peer, tombstone }: PeerTracker): readonly string[] =>
    (isAlive(peer) && tombstone?.Notifiers) || [];
  const targets = to ? known : known.filter((tracker) => declared(tracker).includes(notifier));

  const answers: Answer[] = [];
  targets.forEach((target, place) =>
    limiter.add(async () => {
      answers[place] = answerOf(target.name, await ask(target, notifier, timeout, layout));
    }),
  );
  await limiter.drained();
  if (options.json) await print(`${printable(JSON.stringify(answers))}\n`);
  else if (answers.length > 0) await print(formatAnswers(answers));
  if (answers.length > 0) return answers.every(({ success }) => success) ? 0 : 1;
  const hint = didYouMean(notifier, known.flatMap(declared));
  throw new Failure(`no live wrapper in ${layout.directory} declares the notifier ${notifier}${hint}`, 1);
}

async function ask(target: PeerTracker, notifier: string, timeout: Duration, layout: Layout): Promise<NotifyResult> {
  const { name, peer, tombstone } = target;
  if (!isAlive(peer)) return { error: 'NotRunning', message: peer?.end ? 'it has ended' : 'it has not appeared' };
  if (tombstone?.Generation === undefined) return { error: 'NotDeclared', message: 'kubexit has no notifiers' };
  const files = layout.instance(name, tombstone.Generation);
  const outcome = await withDeadline(timeout, undefined, (abort) => requestNotifier(files, notifier, abort));
  if (outcome.ok) return outcome.value;
  const consequence = target.tombstone?.Ready
    ? 'the action may still be running'
    : 'it is not ready, and the request is dropped';
  return { error: 'HandlerTimeout', message: `${outcome.error}: ${consequence}` };
}

function answerOf(name: string, { startedAt, endedAt, error, message }: NotifyResult): Answer {
  return {
    name,
    start: startedAt ?? null,
    end: endedAt ?? null,
    success: !error,
    error: error ?? null,
    message: message ?? null,
  };
}

function formatAnswers(answers: Answer[]): string {
  const rows = answers.map(({ name, start, end, success, error, message }) => [
    name,
    clockTime(start, 'ms'),
    clockTime(end, 'ms'),
    String(success),
    error ? `${error}: ${message}` : '-',
  ]);
  return `${formatTable([['NAME', 'START', 'END', 'SUCCESS', 'ERROR'], ...rows]).join('\n')}\n`;
}

function parseParallelism(text: string): number {
  const limit = parseLimit(text);
  if (limit === 0) throw new BadValue('1 or more, or unlimited');
  return limit === 'unlimited' ? Infinity : limit;
}
