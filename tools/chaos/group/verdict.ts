import type { Writer } from './plan.js';
import type { Evidence } from './platform.js';
import { bytesOf, hasStreamBytes, type Stream, wholeLineOf } from './streams.js';

/** Each gives one line for each thing that went wrong. The journal and the reader have the truth, and `up` does not. */
export const DETECTORS = {
  hangs: (evidence) => (evidence.isStuck && !wasLeft(evidence) ? ['up was still running'] : []),
  'groups that outlived their reader': (evidence) =>
    evidence.isStuck && wasLeft(evidence) ? ['up was still running'] : [],
  'false successes': (evidence) => (evidence.code === 0 ? falseSuccesses(evidence) : []),
  'needless failures': needlessFailures,
  'streams with bytes lost, repeated or out of order': (evidence) =>
    evidence.streams.flatMap((stream) => damage(evidence, stream)),
  'outputs with broken lines': brokenLines,
  'processes started twice': startedTwice,
  'processes left or cut off': leftovers,
} satisfies Record<string, (evidence: Evidence) => string[]>;

/** What a run put to the test, counted in groups. */
export const SITUATIONS = {
  'exited 0': ({ code }) => code === 0,
  'exited 0 after losing a supervisor': (evidence) => evidence.code === 0 && hasLostSupervisor(evidence),
  'lost a supervisor': hasLostSupervisor,
  'lost seven or more': (evidence) => count(evidence, 'up loses its supervisor') >= 7,
  'showed lines with no prefix': ({ plan, output }) =>
    !plan.members.some(({ options }) => options.output) && /^[\x80-\xff]/m.test(output[1]),
  'ran under a memory limit': ({ memoryKills }) => memoryKills !== undefined,
  'ran out of memory': ({ memoryKills }) => Boolean(memoryKills),
  'had a slow reader': ({ plan }) => plan.reader.msPerKiB !== undefined,
  'had a reader that stalled': ({ plan }) => typeof plan.reader.pause?.ms === 'number',
  'had a reader that left': wasLeft,
  'had a hook that wrote': ({ journal }) => journal.some((line) => line.includes('-hook wrote ')),
  'had a process with no role that failed': (evidence) => did(evidence, 'job outlives extra'),
  'sent TERM': ({ hadTerm }) => hadTerm,
} satisfies Record<string, (evidence: Evidence) => boolean>;

function falseSuccesses(evidence: Evidence): string[] {
  return evidence.plan.members.flatMap(({ name, role }) => {
    // After a TERM the code is the keystone's own to choose.
    const choseZero = evidence.hadTerm && did(evidence, `${name} asked`) && did(evidence, `${name} exits 0`);
    if (role === 'keystone' && !did(evidence, `${name} finishes 0`) && !choseZero)
      return [`up exited 0 with the work of ${name} unfinished`];
    // One that fails just as it is stopped is forgiven, so only a failure that the job saw to its end counts.
    const hasFailed = did(evidence, `job outlives ${name}`) && did(evidence, `${name} finishes 3`);
    return role === 'none' && hasFailed && !evidence.hadTerm ? [`up exited 0 although ${name} failed`] : [];
  });
}

/** The loss of a supervisor is no excuse, however often it comes. */
function needlessFailures(evidence: Evidence): string[] {
  const { plan, code, hadTerm, isStuck } = evidence;
  if (code === 0 || hadTerm || isStuck || wasLeft(evidence)) return [];
  const hasAllStarted = plan.members.every(({ name }) => did(evidence, `${name} starts`));
  // The crash of a sidecar fails only those that still wait for it.
  const isExcused = plan.members.some(
    ({ name, role }) => did(evidence, `${name} finishes 3`) && (role !== 'sidecar' || !hasAllStarted),
  );
  return isExcused ? [] : [`up exited ${code} although nothing failed`];
}

/** A piece that was begun and not finished may come out in part. Only the last can be one. */
function damage(evidence: Evidence, stream: Stream): string[] {
  const textOf = (event: string): string => {
    const start = `${stream.writer.name} ${event} `;
    const files = evidence.journal.filter((line) => line.startsWith(start)).map((line) => line.slice(start.length));
    return bytesOf(stream, files.map((file) => stream.pieces.get(file) ?? '').join(''));
  };
  const [begun, written] = [textOf('writes'), textOf('wrote')];
  const shown = bytesOf(stream, evidence.output[stream.fd]);
  if (!begun.startsWith(shown)) {
    let place = 0;
    while (shown[place] === begun[place]) place++;
    return [`${stream.label} goes wrong at byte ${place}: ${written.length} were written, ${shown.length} came out`];
  }
  // After a TERM, `up` need not wait for ever for its reader, but then it may not exit 0.
  const mayEndEarly = wasLeft(evidence) || evidence.isStuck || (evidence.hadTerm && evidence.code !== 0);
  if (shown.length >= written.length || mayEndEarly) return [];
  return [`${stream.label} ends early: ${written.length} bytes were written, ${shown.length} came out`];
}

/** Lines may lack their prefix and cut into each other while there is no supervisor, and beside a process that is raw. */
function brokenLines(evidence: Evidence): string[] {
  const { plan, streams, output, code, hadTerm, isStuck } = evidence;
  const isRaw = plan.members.some(({ options }) => options.output === 'raw');
  if (isRaw || hasLostSupervisor(evidence) || wasLeft(evidence) || isStuck || (hadTerm && code !== 0)) return [];
  const wholeLines = streams.map(wholeLineOf);
  return [...new Set(Object.values(output))].flatMap((text) => {
    const broken = text
      .split('\n')
      .filter((line) => hasStreamBytes(line) && !wholeLines.some((whole) => whole.test(line)))
      .map((line) => line.replace(/[\x80-\xff]+/g, (bytes) => `<${bytes.length} bytes>`));
    return broken.length > 0 ? [`${broken.length} lines are not whole or lack their prefix, as "${broken[0]}"`] : [];
  });
}

function startedTwice(evidence: Evidence): string[] {
  return evidence.plan.members
    .flatMap((member): Writer[] => (member.hook ? [member, member.hook] : [member]))
    .filter(({ name }) => count(evidence, `${name} starts`) > 1)
    .map(({ name }) => `${name} was started again`);
}

/** Every process answers a TERM. One that did not was killed, or was left to die with the namespace. */
function leftovers(evidence: Evidence): string[] {
  const { plan, journal, isStuck } = evidence;
  if (isStuck) return [];
  const hasExited = (name: string): boolean => journal.some((line) => line.startsWith(`${name} exits `));
  return [
    ...journal.filter((line) => line.startsWith('up leaves ')),
    ...plan.members
      .filter(({ name }) => did(evidence, `${name} starts`) && !hasExited(name))
      .map(({ name }) => `${name} never got to its end`),
  ];
}

function hasLostSupervisor(evidence: Evidence): boolean {
  return did(evidence, 'up loses its supervisor') || Boolean(evidence.memoryKills);
}

function wasLeft(evidence: Evidence): boolean {
  return did(evidence, 'reader leaves');
}

function did(evidence: Evidence, event: string): boolean {
  return count(evidence, event) > 0;
}

function count({ journal }: Evidence, event: string): number {
  return journal.filter((line) => line === event).length;
}
