// Notifiers across pods. `PodTarget` is the caller's end, and `serveInPod` is what it runs inside each container.
import { Socket } from 'node:net';
import * as v from 'valibot';
import { HEARTBEAT_MS, receiveMessages } from '../graveyard/format/liveness.js';
import { deferred } from '../io/tasks.js';
import { withDeadline } from '../io/time.js';
import { Failure } from '../log/errors.js';
import { print } from '../log/output.js';
import { listPods, REACH_MS, Remote, type Selection } from '../pods/kubectl.js';
import { findOwnWrappers } from '../pods/own-wrappers.js';
import { type Container, NO_WRAPPER, type Pod, type WrapperSpec } from '../pods/spec.js';
import type { Environment } from '../values/basic.js';
import { type Answer, failed, type Outcome, SKIPPED } from './answers.js';
import { type OnEarly, type Request, Round, type Target } from './round.js';
import { WrapperTarget } from './wrapper-target.js';

/** A broken network closes no connection, so a caller that is silent for this long counts as cut off. */
const SILENCE_MS = 6 * HEARTBEAT_MS;
const CUT_OFF = 'the caller has gone, or has been silent for 30s';

const text = v.nullable(v.string());
const OUTCOME = v.object({ start: text, end: text, success: v.boolean(), error: text, message: text, output: text });
const ANSWERS = v.array(v.object({ name: text, ...OUTCOME.entries, undo: v.nullish(OUTCOME) }));

export class PodTarget implements Target {
  answers: Answer[];
  readonly isHopeless: boolean;
  readonly #undos: (() => Promise<void>)[] = [];
  readonly #running: (Container & { wrapper: WrapperSpec })[] = [];
  readonly #refusals: Answer[] = [];

  constructor(
    readonly pod: Pod,
    private readonly selection: Selection,
    private readonly request: Request,
  ) {
    this.answers = [this.#row(null, SKIPPED)];
    const wrapped = pod.containers.flatMap(({ wrapper, ...rest }) =>
      wrapper && !rest.isSetup ? { wrapper, ...rest } : [],
    );
    if (pod.isTerminating) this.#refusals.push(this.#row(null, failed('Terminating', 'the pod is being deleted')));
    else if (wrapped.length === 0) this.#refusals.push(this.#row(null, failed('NoWrapper', NO_WRAPPER)));
    else this.#running = wrapped.filter(({ down }) => !down);
    for (const { name, down, wrapper } of pod.isTerminating ? [] : wrapped) {
      // A log shipper that keeps crashing is no reason to go without a backup.
      const isConcerned = this.#running.length === 0 || (wrapper.notifiers?.includes(request.notifier) ?? true);
      if (down && isConcerned)
        this.#refusals.push(this.#row(name, failed('NotRunning', `the container is not running: ${down.reason}`)));
    }
    this.isHopeless = this.#refusals.length > 0;
  }

  async ask(onEarly: OnEarly): Promise<void> {
    const { notifier, to, undo } = this.request;
    const answers = [...this.#refusals];
    for (const container of this.#running) {
      if (undo && answers.some(({ success }) => !success)) break;
      answers.push(...(await this.#askContainer(container, (why) => onEarly(`in ${this.pod.name}, ${why}`))));
    }
    const isFound = (wanted: string): boolean =>
      answers.some(({ name }) => name === wanted || name?.replace(/\.\d+$/, '') === wanted);
    for (const name of answers.every(({ success }) => success) ? (to ?? []).filter((one) => !isFound(one)) : [])
      answers.push({ ...this.#row(null, failed('NotRunning', 'the pod has no wrapper of that name')), name });
    if (answers.length === 0) answers.push(this.#row(null, failed('NotDeclared', `no wrapper declares ${notifier}`)));
    this.answers = answers;
  }

  async undo(): Promise<void> {
    await Promise.all(this.#undos.map((undo) => undo()));
  }

  #row(container: string | null, outcome: Outcome): Answer {
    const { name: pod, uid } = this.pod;
    return { pod, uid, container, name: null, ...outcome, ...(this.request.undo && { undo: null }) };
  }

  async #askContainer(
    { name: container, wrapper }: Container & { wrapper: WrapperSpec },
    onEarly: OnEarly,
  ): Promise<Answer[]> {
    const { pod, request } = this;
    const patience = request.timeout === 'never' ? 'never' : request.timeout + REACH_MS;
    const answered = deferred();
    const received: Answer[][] = [];
    const command = { args: argumentsOf(request), input: request.undo !== undefined };
    const remote = new Remote(this.selection, { pod, container, wrapper }, command, (message) => {
      if (typeof message.early === 'string') onEarly(message.early);
      const read = v.safeParse(ANSWERS, message.answers);
      if (read.success) received.push(read.output);
      if (read.success) answered.resolve();
    });
    const beats = request.undo && setInterval(() => remote.send({}), HEARTBEAT_MS);
    const finish = async (): Promise<string> => {
      const waited = await withDeadline(patience, undefined, () => remote.ended);
      clearInterval(beats);
      remote.kill();
      return waited.ok ? waited.value : waited.error;
    };

    const waited = await withDeadline(patience, undefined, () => Promise.race([answered.promise, remote.ended]));
    if (!waited.ok) remote.kill();
    const answers = received[0]?.map((answer): Answer => ({ ...this.#row(container, answer), ...answer }));
    if (!answers || !owesUndo(answers, request)) {
      const complaint = await finish();
      return answers ?? [this.#row(container, failed('Unreachable', waited.ok ? complaint : waited.error))];
    }
    void remote.ended.then((why) => received.length < 2 && onEarly(`the connection to ${container} was lost: ${why}`));
    this.#undos.push(async () => {
      remote.send({ request: 'undo' });
      const lost = failed('Unreachable', `${await finish()}: if the wrapper lives, it runs the undo by itself`);
      for (const [place, answer] of answers.entries())
        if (answer.start !== null) answer.undo = received[1]?.[place]?.undo ?? lost;
    });
    return answers;
  }
}

/** `kubectl exec` takes a name, and a StatefulSet gives a pod's name to its successor. So the uids are read again. */
export async function checkIdentities(targets: readonly PodTarget[], selection: Selection): Promise<void> {
  const asked = targets.filter(({ answers }) => answers.some(({ start }) => start !== null));
  if (asked.length === 0) return;
  const uids = await listPods(selection).then(
    (pods) => new Set(pods.map(({ uid }) => uid)),
    (error: Error) => error.message,
  );
  for (const { pod, answers } of asked) {
    if (typeof uids !== 'string' && uids.has(pod.uid)) continue;
    for (const answer of answers.filter(({ success }) => success)) {
      const why = 'the pod has gone, or no longer matches, so another of its name may have answered';
      Object.assign(
        answer,
        typeof uids === 'string' ? failed('Unreachable', uids, answer) : failed('Replaced', why, answer),
      );
    }
  }
}

/** Prints the answers, and with an undo prints them again once the caller has asked for that on stdin, or has gone. */
export async function serveInPod(flags: string, request: Request, env: Environment): Promise<number> {
  const { notifier, to } = request;
  const targets = (await findOwnWrappers(flags, env)).flatMap(({ layout, own }) =>
    own
      .filter(({ name, tombstone }) =>
        to ? to.includes(tombstone?.CopyOf ?? name) : !tombstone || tombstone.Notifiers?.includes(notifier),
      )
      .map((tracker) => new WrapperTarget(tracker, layout, request)),
  );
  const round = new Round(targets, request);
  const tell = (message: object): Promise<boolean> => print(`${JSON.stringify(message)}\n`);
  const serve = async (undoRequest?: Promise<void>): Promise<number> => {
    await round.ask();
    await tell({ answers: round.answers });
    if (!owesUndo(round.answers, request)) return 0;
    await undoRequest;
    await round.undo();
    await tell({ answers: round.answers });
    return 0;
  };
  if (!request.undo) return serve();

  round.spoilt.addEventListener('abort', () => void tell({ early: round.spoilt.reason as string }));
  const [undoRequest, hangUp] = [deferred(), deferred()];
  const stdin = new Socket({ fd: 0, readable: true, writable: false }).setTimeout(SILENCE_MS);
  for (const event of ['error', 'close', 'timeout']) stdin.on(event, () => hangUp.resolve());
  receiveMessages(stdin, 1024, (message) => message.request === 'undo' && undoRequest.resolve());
  // Our exit closes the connections, and each wrapper then runs its undo.
  return Promise.race([serve(undoRequest.promise), hangUp.promise.then(() => Promise.reject(new Failure(CUT_OFF, 1)))]);
}

function owesUndo(answers: readonly Answer[], { undo }: Request): boolean {
  return undo !== undefined && answers.some(({ start }) => start !== null);
}

/** The wrappers of one container are all asked at once, so that one timeout covers them. */
function argumentsOf({ notifier, undo, to, timeout }: Request): string[] {
  return [
    ...['notify', notifier, `--timeout=${timeout === 'never' ? timeout : `${Math.ceil(timeout)}ms`}`],
    ...(undo ? [`--undo=${undo.name}`, `--undo-after=${Math.ceil(undo.after)}ms`] : []),
    ...(to ? [`--to=${to.join(',')}`] : []),
  ];
}
