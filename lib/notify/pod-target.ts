// Notifiers across pods: the caller's end. in-pod.ts is what it runs inside each container.
import * as v from 'valibot';
import { HEARTBEAT_MS } from '../graveyard/format/liveness.js';
import { deferred } from '../io/tasks.js';
import { withDeadline } from '../io/time.js';
import { errorMessage } from '../log/errors.js';
import { listPods, REACH_MS, Remote, type Selection } from '../pods/kubectl.js';
import { type Container, inAskingOrder, NO_WRAPPER, type Pod, type WrapperSpec } from '../pods/spec.js';
import { type Answer, failed, type Outcome, SKIPPED } from './answers.js';
import { type OnEarly, owesUndo, type Request, type Target } from './round.js';

const text = v.nullable(v.string());
const OUTCOME = v.object({ start: text, end: text, success: v.boolean(), error: text, message: text, output: text });
const REPLY = v.object({
  answers: v.array(v.object({ name: text, ...OUTCOME.entries, undo: v.nullish(OUTCOME) })),
  taken: v.optional(v.array(v.string()), []),
  others: v.optional(v.array(v.object({ name: v.string(), instance: v.string() })), []),
});

type Wrapped = Container & { wrapper: WrapperSpec };

export class PodTarget implements Target {
  answers: Answer[];
  readonly isHopeless: boolean;
  readonly #undos: (() => Promise<void>)[] = [];
  readonly #running: Wrapped[] = [];
  readonly #refusals: Answer[] = [];
  /** The instances of the wrappers that have been answered for. */
  readonly #taken: string[] = [];
  /** By instance, the name of each wrapper that some container has seen, and that should answer. */
  readonly #seen = new Map<string, string>();

  constructor(
    readonly pod: Pod,
    private readonly selection: Selection,
    private readonly request: Request,
  ) {
    this.answers = [this.#row(null, SKIPPED)];
    const wrapped = pod.containers.filter((one): one is Wrapped => one.wrapper !== undefined && !one.isSetup);
    if (pod.isTerminating) this.#refusals.push(this.#row(null, failed('Terminating', 'the pod is being deleted')));
    else if (wrapped.length === 0) this.#refusals.push(this.#row(null, failed('NoWrapper', NO_WRAPPER)));
    else this.#running = wrapped.filter(({ down }) => !down);
    for (const container of pod.isTerminating ? [] : wrapped) {
      const { name, down } = container;
      if (down && (this.#running.length === 0 || this.#mayDeclare(container)))
        this.#refusals.push(this.#row(name, failed('NotRunning', `the container is not running: ${down.reason}`)));
    }
    this.isHopeless = this.#refusals.length > 0;
  }

  async ask(onEarly: OnEarly): Promise<void> {
    const { notifier, to, undo } = this.request;
    const [answers, excused]: [Answer[], Answer[]] = [[...this.#refusals], []];
    const isGood = (): boolean => answers.every(({ success }) => success);
    // The containers that probably have nothing to do come first, so that they do not lengthen a freeze.
    const containers = this.#running.toSorted((a, b) => Number(this.#mayDeclare(a)) - Number(this.#mayDeclare(b)));
    for (const container of inAskingOrder(containers)) {
      if (undo && !isGood()) break;
      const rows = await this.#askContainer(container, (why) => onEarly(`in ${this.pod.name}, ${why}`));
      (rows[0]?.error === 'Unreachable' && !this.#mayDeclare(container) ? excused : answers).push(...rows);
    }
    const missing = (name: string, outcome: Outcome): number => answers.push({ ...this.#row(null, outcome), name });
    const asked = this.#running.length - excused.length;
    if (isGood() && this.pod.containers.filter(({ down, isSetup }) => !down && !isSetup).length > asked) {
      for (const [instance, name] of this.#seen)
        if (!this.#taken.includes(instance))
          missing(name, failed('NoWrapper', `its container was not asked: ${NO_WRAPPER}`));
    }
    if (answers.length === 0) answers.push(...excused);
    const isFound = (wanted: string): boolean =>
      answers.some(({ name }) => name === wanted || name?.replace(/\.\d+$/, '') === wanted);
    for (const name of isGood() ? (to ?? []).filter((one) => !isFound(one)) : [])
      missing(name, failed('NotRunning', 'the pod has no wrapper of that name'));
    if (answers.length === 0) answers.push(this.#row(null, failed('NotDeclared', `no wrapper declares ${notifier}`)));
    this.answers = answers;
  }

  /** Marks a pod that was not there when the others were asked. */
  markAsNew(): this {
    this.answers = [this.#row(null, failed('NotAsked', 'the pod is new, and came too late to be asked'))];
    return this;
  }

  async undo(): Promise<void> {
    await Promise.all(this.#undos.map((undo) => undo()));
  }

  /** A log shipper that keeps crashing is no reason to go without a backup. */
  #mayDeclare({ wrapper }: Wrapped): boolean {
    return wrapper.notifiers?.includes(this.request.notifier) ?? true;
  }

  #row(container: string | null, outcome: Outcome): Answer {
    const { name: pod, uid } = this.pod;
    return { pod, uid, container, name: null, ...outcome, ...(this.request.undo && { undo: null }) };
  }

  async #askContainer({ name: container, wrapper }: Wrapped, onEarly: OnEarly): Promise<Answer[]> {
    const { pod, request } = this;
    const patience = request.timeout === 'never' ? 'never' : request.timeout + REACH_MS;
    const answered = deferred();
    const received: Answer[][] = [];
    const command = { args: argumentsOf(request), input: request.undo !== undefined, taken: this.#taken };
    const remote = new Remote(this.selection, { pod, container, wrapper }, command, (message) => {
      if (typeof message.early === 'string') onEarly(message.early);
      const read = v.safeParse(REPLY, message);
      if (!read.success) return;
      received.push(read.output.answers);
      this.#taken.push(...read.output.taken);
      for (const { name, instance } of read.output.others) this.#seen.set(instance, name);
      answered.resolve();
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

/**
 * `kubectl exec` takes a name, and a StatefulSet gives a pod's name to its successor. So the pods are listed again. With
 * an undo, a new pod is added as a failure, since the command would take it for frozen.
 */
export async function checkIdentities(targets: PodTarget[], selection: Selection, request: Request): Promise<void> {
  const asked = targets.filter(({ answers }) => answers.some(({ start }) => start !== null));
  if (asked.length === 0) return;
  let pods: Pod[] = [];
  let doubt = failed('Replaced', 'the pod has gone, or no longer matches, so another of its name may have answered');
  try {
    pods = await listPods(selection);
  } catch (error) {
    doubt = failed('Unreachable', errorMessage(error));
  }
  const uids = new Set(pods.map(({ uid }) => uid));
  for (const { answers } of asked.filter(({ pod }) => !uids.has(pod.uid))) {
    for (const answer of answers.filter(({ success }) => success))
      Object.assign(answer, { success: false, error: doubt.error, message: doubt.message });
  }
  if (!request.undo) return;
  const names = new Set(targets.map(({ pod }) => pod.name));
  for (const pod of pods) if (!names.has(pod.name)) targets.push(new PodTarget(pod, selection, request).markAsNew());
}

/** The wrappers of one container are all asked at once, so that one timeout covers them. */
function argumentsOf({ notifier, undo, to, timeout }: Request): string[] {
  return [
    ...['notify', notifier, `--timeout=${timeout === 'never' ? timeout : `${Math.ceil(timeout)}ms`}`],
    ...(undo ? [`--undo=${undo.name}`, `--undo-after=${Math.ceil(undo.after)}ms`] : []),
    ...(to ? [`--to=${to.join(',')}`] : []),
  ];
}
