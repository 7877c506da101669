// Sorts a project's containers for one `up` or `run` of a job: which do the work, which it started, and which failed.
import { randomUUID } from 'node:crypto';
import type { VerbArguments } from './arguments.js';
import type { Call } from './call.js';
import type { Container } from './containers.js';

export class Job {
  /** The value of `CALL_LABEL` on the container that `run` makes. */
  readonly id = randomUUID();
  /** The services whose result counts: the keystones, those that start after them, and the one in --exit-code-from. */
  readonly work: readonly string[];
  /** The containers that were running before this call, and that it therefore must not stop. */
  readonly preexisting: readonly Container[];

  constructor(
    readonly call: Call,
    readonly args: VerbArguments,
  ) {
    const { request, plan, selected, before } = call;
    const counts = (name: string): boolean =>
      request.keystones.some((keystone) => keystone.name === name) ||
      plan.order.comesAfterKeystones(name) ||
      args.valuesOf('exit-code-from').includes(name);
    this.work = request.all
      .filter(({ name, replicas }) => selected.has(name) && replicas > 0 && counts(name))
      .map(({ name }) => name);
    const isReplaced = ({ service }: Container): boolean => args.has('force-recreate') && this.work.includes(service);
    this.preexisting = before.filter((container) => container.isRunning && !isReplaced(container));
  }

  /** False if the verb is `up`. */
  get isRun(): boolean {
    return this.args.verb === 'run';
  }

  /** A call such as `up db` has no work, and runs until it is interrupted. */
  get hasWork(): boolean {
    return this.isRun || this.work.length > 0;
  }

  /** The services that must have run for the call to succeed. */
  get expected(): readonly string[] {
    return this.isRun ? this.args.services : this.work;
  }

  /** With these flags, compose itself stops everything when the first container exits. */
  get isStoppedByCompose(): boolean {
    return this.args.has('abort-on-container-exit', 'exit-code-from') && !this.args.has('abort-on-container-failure');
  }

  /** Returns the containers whose exit fails the call: the one-off, then the others in the order of their exits. */
  failures(containers: readonly Container[]): Container[] {
    const counts = (container: Container): boolean =>
      this.isWork(container) || (this.args.has('abort-on-container-failure') && this.isOurs(container));
    return containers
      .filter((container) => counts(container) && this.hasExited(container) && container.exitCode !== 0)
      .sort((a, b) => Number(b.isOneOff) - Number(a.isOneOff) || Date.parse(a.finishedAt) - Date.parse(b.finishedAt));
  }

  /** Whether all of the work has run and exited, with any code. */
  isDone(containers: readonly Container[]): boolean {
    const work = containers.filter((container) => (this.isRun ? this.isOurOneOff(container) : this.isWork(container)));
    return (
      this.expected.every((name) => work.some(({ service }) => service === name)) &&
      work.every((container) => this.hasExited(container))
    );
  }

  isWork(container: Container): boolean {
    if (container.isOneOff) return this.isOurOneOff(container);
    return this.work.includes(container.service) && !this.isRunTarget(container);
  }

  /** Whether this call starts the container, and so may stop it. */
  isOurs(container: Container): boolean {
    if (container.isOneOff) return this.isOurOneOff(container);
    return this.call.selected.has(container.service) && !this.isRunTarget(container) && !this.isPreexisting(container);
  }

  isOurOneOff({ callId }: Container): boolean {
    return callId === this.id;
  }

  isPreexisting({ name }: Container): boolean {
    return this.preexisting.some((container) => container.name === name);
  }

  /** Whether the container has run during this call. It compares only the engine's times, as our clock may differ. */
  hasRun({ id, startedAt }: Container): boolean {
    const before = this.call.before.find((container) => container.id === id);
    return startedAt !== undefined && (before?.startedAt !== startedAt || this.preexisting.includes(before));
  }

  private hasExited(container: Container): boolean {
    return this.hasRun(container) && !container.isRunning;
  }

  /** `run tests` starts a one-off container, and not the regular container of `tests`. */
  private isRunTarget({ service }: Container): boolean {
    return this.isRun && this.args.services.includes(service);
  }
}
