// Runs the user's kubectl, to list pods and to start epitaph inside them.
import type { Socket } from 'node:net';
import { JSONParser } from '@streamparser/json';
import * as v from 'valibot';
import { receiveMessages, sendMessage } from '../graveyard/format/liveness.js';
import { askProgram } from '../inject/ask-program.js';
import { hasSpareDescriptors } from '../io/descriptors.js';
import { interruption, sendSignal } from '../io/signals.js';
import { spawn } from '../io/spawn.js';
import { withDeadline } from '../io/time.js';
import { Failure, UsageError } from '../log/errors.js';
import { quoted, redactUrls } from '../log/text.js';
import type { Environment } from '../values/basic.js';
import { SIGNALS } from '../values/signals.js';
import { type Pod, POD, type WrapperSpec } from './spec.js';

/** How long kubectl may take to list pods, or to reach one. */
export const REACH_MS = 30_000;
const MAX_ANSWER_LENGTH = 8 * 2 ** 20;
const LONGEST_ERROR = 500;
const SPAWN_DESCRIPTORS = 12;

export interface Selection {
  selector: string;
  namespace: string | undefined;
  context: string | undefined;
  env: Environment;
}

/** The list is read one pod at a time, since that of 500 pods has many megabytes. Throws a `Failure` if kubectl fails. */
export async function listPods(selection: Selection): Promise<Pod[]> {
  const args = [...scopeOf(selection), 'get', 'pods', '--selector', selection.selector, '--output', 'json'];
  const pods: Pod[] = [];
  let isMalformed = false;
  const parser = new JSONParser({ paths: ['$.items.*'], keepStack: false });
  parser.onValue = ({ value }): void => void pods.push(v.parse(POD, value));
  parser.onError = (): void => void (isMalformed = true);
  const options = { env: selection.env, input: '', killSignal: 'SIGTERM', stderr: 'pipe' } as const;
  const outcome = await withDeadline(2 * REACH_MS, interruption.signal, (signal) =>
    askProgram('kubectl', args, { ...options, signal, onStdout: (text) => parser.write(text) }),
  );
  const fail = (why: string): Failure => new Failure(`kubectl could not list the pods: ${why}`, 1);
  if (!outcome.ok) throw fail(outcome.error);
  const { failed, code, stderr } = outcome.value;
  if (code === 'ENOENT') throw new UsageError('--selector needs kubectl, which is not on the PATH: install it');
  if (failed) throw fail(lastLine(stderr) || (code ?? 'it said nothing'));
  if (isMalformed || !parser.isEnded) throw fail('its output is not a whole list of pods in JSON');
  return pods;
}

/** Throws a `Failure` if there are none. */
export async function selectPods(selection: Selection): Promise<Pod[]> {
  const pods = await listPods(selection);
  if (pods.length > 0) return pods;
  const where = selection.namespace === undefined ? "kubectl's namespace" : `the namespace ${selection.namespace}`;
  throw new Failure(`no pod in ${where} matches ${quoted(selection.selector)}: check the labels and --namespace`, 1);
}

export interface Place {
  pod: Pod;
  container: string;
  wrapper: WrapperSpec;
}

const running = new Set<Remote>();
interruption.signal.addEventListener('abort', () => running.forEach((remote) => remote.kill()));

/** epitaph inside one container. It prints JSON objects, one a line, and with `input` it reads them too. */
export class Remote {
  /** Resolves when kubectl has ended and its output has been read, with what it last complained of. */
  readonly ended: Promise<string>;
  #stdin: Socket | undefined;
  #pid: number | undefined;

  constructor(
    selection: Selection,
    { pod, container, wrapper }: Place,
    { args, input, taken }: { args: readonly string[]; input: boolean; taken: readonly string[] },
    receive: (message: Record<string, unknown>) => void,
  ) {
    const { aborted } = interruption.signal;
    // When descriptors run out, execa throws an error that its caller cannot catch.
    if (aborted || !hasSpareDescriptors(SPAWN_DESCRIPTORS)) {
      this.ended = Promise.resolve(aborted ? 'interrupted' : 'kubectl could not be started (EMFILE): raise ulimit -n');
      return;
    }
    const words = [
      ...scopeOf({ ...selection, namespace: pod.namespace || selection.namespace }),
      ...['exec', ...(input ? ['-i'] : []), pod.name, '-c', container, '--'],
      ...[
        wrapper.executable,
        ...args,
        `--in-pod=${JSON.stringify({ flags: wrapper.flags, isGroup: wrapper.isGroup, taken })}`,
      ],
    ];
    // In a session of its own, kubectl outlives a Ctrl-C, and so can still carry the undo's result.
    const kubectl = spawn('kubectl', words, {
      env: selection.env,
      stdio: [input ? 'pipe' : 'ignore', 'pipe', 'pipe'],
      detached: true,
    });
    let stderr = '';
    this.#pid = kubectl.pid;
    this.#stdin = (kubectl.stdin as Socket | null)?.on('error', () => undefined);
    kubectl.stderr?.setEncoding('utf8').on('data', (more: string) => (stderr = (stderr + more).slice(-8192)));
    if (kubectl.pid !== undefined) receiveMessages(kubectl.stdout as Socket, MAX_ANSWER_LENGTH, receive);
    running.add(this);
    this.ended = kubectl.then(({ code }) => {
      running.delete(this);
      this.#stdin = this.#pid = undefined;
      if (stderr.includes("unknown option '--")) return 'its epitaph is too old for --selector: upgrade it';
      return lastLine(stderr) || (code ? `kubectl could not be started (${code})` : 'kubectl ended with no answer');
    });
  }

  send(message: object): void {
    if (this.#stdin) sendMessage(this.#stdin, message);
  }

  kill(): void {
    if (this.#pid !== undefined) sendSignal(-this.#pid, SIGNALS.SIGKILL);
  }
}

function scopeOf({ context, namespace }: Selection): string[] {
  return [...(context ? ['--context', context] : []), ...(namespace ? ['--namespace', namespace] : [])];
}

/** kubectl ends with a line of its own about the exit code, which says less than the line before it. */
function lastLine(stderr: string): string {
  const lines = stderr.trim().split('\n');
  const line = lines.findLast((one) => !one.startsWith('command terminated with')) ?? lines.at(-1) ?? '';
  return redactUrls(line.trim()).slice(0, LONGEST_ERROR);
}
