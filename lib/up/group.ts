import { rmSync } from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { SIGNALS } from '../config/signals.js';
import { Layout } from '../graveyard/format/layout.js';
import { readTombstone } from '../graveyard/read/read-tombstone.js';
import { errorCause } from '../log/errors.js';
import { WRAPPER_FAILED, killedBy } from '../log/exit-codes.js';
import type { Log } from '../log/logger.js';
import type { Host } from '../process/host.js';
import { checkPids } from './pids.js';
import { makePipes } from './pipes.js';
import type { Plan } from './plan.js';
import { joinGraveyard } from './presence.js';
import { relay } from './relay.js';
import { makeGraveyard } from './scratch.js';
import type { Shutdown } from './shutdown.js';
import { openSinks, type Sink } from './sink.js';
import { firstFailure, type MemberResult } from './verdict.js';
import { startWrapper, type GroupOptions, type Member } from './wrapper.js';

/** How long a reader that has stopped reading can keep a signalled `up` alive, once its processes have ended. */
const READER_PATIENCE_MS = 2000;

/** Runs every process under a wrapper of its own. Resolves with the code to exit with, once all have ended. */
export async function runGroup(plan: Plan, host: Host, shutdown: Shutdown, log: Log): Promise<number> {
  if (host.form === 'executable') checkPids(plan.processes.length);
  const graveyard = makeGraveyard(host.env);
  try {
    return await supervise({ host, plan, graveyard }, shutdown, log);
  } finally {
    try {
      rmSync(graveyard, { recursive: true, force: true, maxRetries: 3 });
    } catch (error) {
      log('warn', `cannot remove ${graveyard} (${errorCause(error)})`);
    }
  }
}

async function supervise(options: GroupOptions, shutdown: Shutdown, log: Log): Promise<number> {
  const { host, plan, graveyard } = options;
  const { wrappers } = shutdown;
  const sinks = openSinks(host, log);
  const layout = new Layout(graveyard, undefined);
  const leave = await joinGraveyard(layout, plan, log);
  const pipes = await makePipes(2 * plan.processes.length, graveyard, host.env);
  if (shutdown.signal) return killedBy(shutdown.signal);

  log('info', `starting ${plan.processes.map(({ name }) => name).join(', ')}; the graveyard is ${graveyard}`);
  wrappers.push(...plan.processes.map((process) => startWrapper(process, options, pipes.splice(0, 2))));
  const relayed = relayAll(wrappers, sinks);

  const outcomes = await Promise.all(
    wrappers.map(async ({ name, ended }): Promise<MemberResult> => {
      const { code, spawnError } = await ended;
      const seenAt = Date.now();
      const { tombstone } = await readTombstone(layout.tombstone(name));
      // The others would wait for ever for one that never appeared.
      if (!tombstone && !shutdown.signal) {
        const how = spawnError ? `could not be started (${spawnError})` : `exited ${code} before it wrote a tombstone`;
        log('error', `the wrapper of ${name} ${how}: stopping the others`);
        leave();
      }
      return { name, code: tombstone ? code : code || WRAPPER_FAILED, tombstone, seenAt };
    }),
  );
  // Or the heartbeat could put back the graveyard that is about to be removed.
  leave();
  const gaveUp = shutdown.begun.then(() => pause(READER_PATIENCE_MS, true));
  if (await Promise.race([relayed, gaveUp])) log('warn', 'the last of the output is lost: its reader is too slow');

  const failure = firstFailure(
    outcomes.filter(({ name }) => plan.keystones.length === 0 || plan.keystones.includes(name)),
  );
  if (failure) log('info', `${failure.name} failed with code ${failure.code}`);
  // The processes got a TERM in place of this signal, and may have taken it for a clean end.
  if (shutdown.signal && shutdown.signal !== SIGNALS.SIGTERM) return killedBy(shutdown.signal);
  return failure?.code ?? 0;
}

async function relayAll(wrappers: readonly Member[], [stdout, stderr]: [Sink, Sink]): Promise<void> {
  const width = Math.max(...wrappers.map(({ name }) => name.length));
  await Promise.all(
    wrappers.flatMap(({ name, outputs, ended }) =>
      outputs.map((stream, index) => relay(stream, index === 0 ? stdout : stderr, `${name.padEnd(width)} | `, ended)),
    ),
  );
}
