import type { Command } from 'commander';
import { readValue } from '../config/settings.js';
import type { Layout } from '../graveyard/format/layout.js';
import { isAlive } from '../graveyard/format/peer.js';
import type { PeerTracker } from '../graveyard/read/peer-tracker.js';
import { PeerWatch } from '../graveyard/read/peer-watch.js';
import { LONGEST_TIMER_MS } from '../io/time.js';
import { Failure, UsageError } from '../log/errors.js';
import { createLog } from '../log/logger.js';
import { print } from '../log/output.js';
import { didYouMean, printable } from '../log/text.js';
import { formatAnswers, isWhole } from '../notify/answers.js';
import { runBetween } from '../notify/between.js';
import { type Request, Round } from '../notify/round.js';
import { WrapperTarget } from '../notify/wrapper-target.js';
import type { Selection } from '../pods/kubectl.js';
import type { Host } from '../process/host.js';
import { BadValue, parseDuration, parseName } from '../values/basic.js';
import { addGraveyardOptions, createCommand, parseCommand, readList } from './command.js';
import { interruptibly } from './interrupt.js';
import { addPodOptions } from './pod-options.js';

export const handlesSignals = true;

const UNDO_AFTER = '5m';

interface Options {
  to?: string[];
  timeout: string;
  undo?: string;
  undoAfter?: string;
  json?: true;
}

export async function run(host: Host): Promise<number> {
  const command = createCommand(
    'notify',
    'Asks every live wrapper that declares a notifier to run it. Exits 0 only if all of them succeeded.',
    'epitaph notify reload --to proxy --timeout 5s\n  epitaph notify freeze --undo thaw --selector app=db -- ./snapshot',
  )
    .usage('[options] NOTIFIER [--undo NAME -- COMMAND [ARG...]]')
    .argument('<NOTIFIER>', 'A name given to --notifier.')
    .argument('[COMMAND...]', 'With --undo, it runs if every notifier succeeded, and gives the exit code.')
    .option('--to <NAMES>', 'Ask these wrappers, and no others.', (text, all: string[] = []) => [...all, text])
    .option('--timeout <DURATION>', 'How long to wait for each answer.', '30s')
    .option('--undo <NAME>', 'A notifier that each wrapper runs once COMMAND has ended, even if notify is killed.')
    .option(
      '--undo-after <DURATION>',
      `Each wrapper runs the undo after this long at the latest. Default: ${UNDO_AFTER}.`,
    )
    .option('--json', 'Print an array of {name, start, end, success, error, message, output, ...}.');
  const graveyard = addGraveyardOptions(command, host.env);
  const pods = addPodOptions(command, host.env);
  if (!(await parseCommand(command, host))) return 0;
  const { selection, inPod, parallelism } = pods();
  const request = { ...readRequest(command), parallelism };
  if (inPod !== undefined)
    return interruptibly(host, async () => (await import('../notify/in-pod.js')).serveInPod(inPod, request, host.env));

  const isJson = command.opts<Options>().json === true;
  const commandIndex = findCommand(command, host, request);
  const ask = async (): Promise<Round> =>
    selection ? askPods(selection, request) : askWrappers(await graveyard(), request);
  const format = ({ answers }: Round): string =>
    isJson
      ? `${printable(JSON.stringify(answers.map((answer) => ({ ...answer, success: isWhole(answer) }))))}\n`
      : formatAnswers(answers, request.undo?.name);
  const askOrSayNone = (): Promise<Round> =>
    ask().catch(async (error: unknown) => {
      if (isJson && error instanceof Failure && error.exitCode === 1) await print('[]\n');
      throw error;
    });
  if (commandIndex !== undefined) return runBetween(host, { ask: askOrSayNone, format, commandIndex, isJson });
  return interruptibly(host, async () => {
    const round = await askOrSayNone();
    await print(format(round));
    return round.answers.every(isWhole) ? 0 : 1;
  });
}

function readRequest(command: Command): Omit<Request, 'parallelism'> {
  const { to, timeout, undo, undoAfter } = command.opts<Options>();
  if (undoAfter !== undefined && undo === undefined) throw new UsageError('--undo-after needs --undo NAME');
  return {
    notifier: readValue('notify', command.args[0] ?? '', parseName),
    to: to && readList('--to', to, parseName),
    timeout: readValue('--timeout', timeout, parseDuration),
    undo:
      undo === undefined
        ? undefined
        : {
            name: readValue('--undo', undo, parseName),
            after: readValue('--undo-after', undoAfter ?? UNDO_AFTER, parseUndoAfter),
          },
  };
}

function parseUndoAfter(text: string): number {
  const after = parseDuration(text);
  if (after === 'never' || after === 0 || after > LONGEST_TIMER_MS)
    throw new BadValue('a duration over 0 and under 24 days, such as 10m, so that the undo cannot be forgotten');
  return after;
}

/** Where the command begins among the arguments, if there is one. */
function findCommand(command: Command, { args }: Host, { notifier, undo }: Request): number | undefined {
  const index = args.length - (command.args.length - 1);
  const hasCommand = index < args.length;
  if (!hasCommand && !undo) return undefined;
  if (hasCommand && undo && args[index - 1] === '--') return index;
  throw new UsageError(`a command and its undo go together: write notify ${notifier} --undo NAME -- COMMAND`);
}

async function askWrappers(layout: Layout, request: Request): Promise<Round> {
  const { to, notifier } = request;
  const watch = new PeerWatch({ layout, log: createLog() });
  if (to) watch.follow(to);
  else await watch.discover(layout.withHeartbeats().sort());
  await watch.resync();
  const known = to ? watch.addressees(to) : [...watch.trackers.values()];
  const declared = ({ peer, tombstone }: PeerTracker): readonly string[] =>
    (isAlive(peer) && tombstone?.Notifiers) || [];
  const chosen = to ? known : known.filter((tracker) => declared(tracker).includes(notifier));
  if (chosen.length === 0) {
    const hint = didYouMean(notifier, known.flatMap(declared));
    throw new Failure(`no live wrapper in ${layout.directory} declares the notifier ${notifier}${hint}`, 1);
  }
  const targets = chosen.map((tracker) => new WrapperTarget(tracker, layout, request));
  const round = new Round(targets, request);
  await round.ask();
  return round;
}

async function askPods(selection: Selection, request: Request): Promise<Round> {
  const { selectPods } = await import('../pods/kubectl.js');
  const { checkIdentities, PodTarget } = await import('../notify/pod-target.js');
  const targets = (await selectPods(selection)).map((pod) => new PodTarget(pod, selection, request));
  const round = new Round(targets, request);
  await round.ask();
  await checkIdentities(targets, selection, request);
  return round;
}
