// Follows one `up` or `run` of a job to its end, stops what it started, and gives its result.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { docker } from '../inject/compose/docker.js';
import { isOwnService } from '../inject/compose/plan.js';
import { now } from '../io/clock.js';
import { pause } from '../io/deadline.js';
import { Failure } from '../log/errors.js';
import { WRAPPER_FAILED } from '../log/exit-codes.js';
import { createLog } from '../log/logger.js';
import type { Rewriting, VerbArguments } from './arguments.js';
import type { Call, Tools } from './call.js';
import { CALL_LABEL, type Container, listContainers } from './containers.js';
import { reportJob } from './report.js';

const POLL_MS = 250;
/** How long `up` gets to print its last lines, where a container that stays would keep it from returning. */
const LAST_LINES_MS = 2000;

export class Job {
  private readonly id = randomUUID();
  /** The services whose result counts: the keystones, what compose starts after them, and the one that --exit-code-from names. */
  private readonly work: string[];
  /** The containers that ran before this call. They are not ours to stop. */
  private readonly earlier: Container[];

  constructor(
    private readonly call: Call,
    private readonly args: VerbArguments,
    private readonly tools: Tools,
  ) {
    const { request, plan, selected, before } = call;
    const counts = ({ name }: { name: string }): boolean =>
      request.keystones.some((keystone) => keystone.name === name) ||
      plan.order.comesAfterKeystones(name) ||
      args.valuesOf('exit-code-from').includes(name);
    this.work = request.all
      .filter((one) => selected.has(one.name) && one.replicas > 0 && counts(one))
      .map(({ name }) => name);
    const isReplaced = ({ service }: Container): boolean => args.has('force-recreate') && this.work.includes(service);
    this.earlier = before.filter((one) => one.isRunning && !isReplaced(one));
  }

  /** `up db` has none, and runs until it is interrupted. */
  get hasWork(): boolean {
    return this.args.verb === 'run' || this.work.length > 0;
  }

  /** With these flags, compose itself stops everything at the first end. */
  private get isStoppedByCompose(): boolean {
    return this.args.has('abort-on-container-exit', 'exit-code-from') && !this.args.has('abort-on-container-failure');
  }

  async follow(rewriting: Rewriting): Promise<number> {
    const { args, call, tools } = this;
    const { foreground } = tools;
    const isRun = args.verb === 'run';
    if (!isRun) this.refuseRunningWork();
    const named = isRun ? args.services : await this.servicesToName();
    // Compose's menu reads Ctrl-C as a key, and we would never learn of it.
    const forUp = { ...rewriting, services: named, add: ['--menu=false'] };
    foreground.start([...call.scope, ...args.rewrite(isRun ? this.markOneOff(rewriting) : forUp)]);
    const atEnd = isRun ? await this.awaitCompose() : await this.awaitWork();
    const { interruptedCode, exitCode: composeCode } = foreground;
    if (interruptedCode) await this.windDown(named);
    else await this.delayStop();
    const staying = await this.stopOurs();
    await this.awaitReturn(staying);

    const after = await this.look();
    const failed = this.failures(atEnd);
    const lateCode = this.isStoppedByCompose ? foreground.exitCode : 0;
    const code =
      interruptedCode || failed[0]?.exitCode || composeCode || lateCode || (this.isDone(atEnd) ? 0 : WRAPPER_FAILED);
    const containers = after.filter((one) => (one.isOneOff ? one.call === this.id : call.selected.has(one.service)));
    const hasRun = (one: Container): boolean => one.isRunning || this.hasRun(one);
    const hasBegun = containers.some((one) => one.error || (this.hasRun(one) && !this.ranBefore(one)));
    const isInterrupted = interruptedCode !== undefined;
    const work = isRun ? args.services : this.work;
    // Otherwise compose has said what is wrong with its arguments or its files.
    if (hasBegun || isInterrupted || !composeCode)
      await reportJob({ call, work, containers, atEnd, hasRun, code, isInterrupted }, tools);

    const oneOff = containers.find(({ isOneOff }) => isOneOff);
    if (oneOff && args.has('rm')) await docker(['rm', '--force', '--volumes', oneOff.id], tools.host.env);
    return code;
  }

  /** We remove the container ourselves, after we have seen how it ended. */
  private markOneOff({ add = [], leaveOut = [] }: Rewriting): Rewriting {
    return { add: [...add, `--label=${CALL_LABEL}=${this.id}`], leaveOut: [...leaveOut, 'rm'] };
  }

  /** If compose replaced a keystone that is at work, we would take that for its end. */
  private refuseRunningWork(): void {
    const running = this.earlier.find((one) => !one.isOneOff && this.work.includes(one.service));
    if (!running || this.args.has('no-recreate')) return;
    throw new Failure(
      `${running.service} is still running: give --force-recreate to replace it, or --no-recreate to wait for its result`,
    );
  }

  /** Ctrl-C makes `up` stop the services that it was given. So it is given none that runs already, and is up to date. */
  private async servicesToName(): Promise<string[]> {
    const { args, call, tools } = this;
    const wanted = args.services.length > 0 ? [...new Set([...args.services, ...this.work])] : [...call.selected];
    const helpers = wanted.filter((name) => !this.work.includes(name) && !isOwnService(name));
    const runningAmong = (containers: readonly Container[]): string[] =>
      helpers.filter((name) => containers.some((one) => one.service === name && one.isRunning && !one.isOneOff));
    const running = runningAmong(this.earlier);
    if (running.length === 0) return args.services;

    const flags = [
      ...['force-recreate', 'no-recreate', 'renew-anon-volumes'].flatMap((flag) => (args.has(flag) ? `--${flag}` : [])),
      ...args
        .valuesOf('scale')
        .flatMap((scale) => (running.includes(scale.replace(/=.*/, '')) ? `--scale=${scale}` : [])),
    ];
    const words = [...call.scope, 'up', '--no-start', '--no-deps', ...flags, ...running];
    const code = await tools.foreground.runAside(words);
    if (code !== 0) throw new Failure('`docker compose up --no-start` failed, so nothing was started', code);
    const containers = await this.look();
    const isIdle = (name: string): boolean =>
      containers.some((one) => one.service === name && !one.isRunning && !one.isOneOff);
    const staying = runningAmong(containers).filter((name) => !isIdle(name));
    return wanted.filter((name) => !staying.includes(name) && !isOwnService(name));
  }

  private async awaitCompose(): Promise<Container[]> {
    const { foreground } = this.tools;
    while (foreground.exitCode === undefined && !foreground.interruptedCode) await once(foreground.nextChange, 'abort');
    return this.look();
  }

  /** Gives the containers as they are when the work has ended, or when it no longer can. */
  private async awaitWork(): Promise<Container[]> {
    const { foreground, host } = this.tools;
    // Nothing is to get two signals.
    if (this.isStoppedByCompose) return this.awaitCompose();
    for (;;) {
      const { exitCode, interruptedCode, nextChange } = foreground;
      const containers = await this.look();
      const running = containers.find((one) => this.isWork(one) && one.isRunning);
      const isOver = !running && (exitCode !== undefined || this.isDone(containers));
      if (interruptedCode || exitCode || isOver) return containers;
      const isBack =
        running && !nextChange.aborted && (await docker(['wait', running.id], host.env, '', nextChange)).ok;
      if (!isBack) await pause(POLL_MS, nextChange);
    }
  }

  /** Compose has had the signal too, and stops what it was given. It may go on starting others meanwhile. */
  private async windDown(named: readonly string[]): Promise<void> {
    const { foreground } = this.tools;
    const isComposes = (one: Container): boolean =>
      this.args.verb === 'run'
        ? one.call === this.id
        : !one.isOneOff && (named.length === 0 || named.includes(one.service));
    const signalled = (await this.look()).filter((one) => one.isRunning && isComposes(one));
    const graces = this.call.request.all.map(({ gracePeriod }) => gracePeriod);
    // `run` only passes the signal on, and a command may ignore it.
    const deadline = now() + (this.args.verb === 'run' ? Math.max(...graces) : graces.reduce((sum, ms) => sum + ms));
    for (;;) {
      const isStopping = (await this.look()).some((one) => one.isRunning && signalled.some(({ id }) => id === one.id));
      if (!isStopping || now() > deadline || foreground.signals.length > 1 || foreground.exitCode !== undefined) return;
      await pause(POLL_MS, foreground.nextChange);
    }
  }

  private async delayStop(): Promise<void> {
    const { plan, selected } = this.call;
    const delays = plan.group.units
      .filter(({ name }) => selected.has(name))
      .map(({ given }) => given.settings['stop-delay']);
    const until = now() + Math.max(0, ...delays.filter((delay) => delay !== 'never'));
    const { foreground } = this.tools;
    while (now() < until && !foreground.interruptedCode) await pause(until - now(), foreground.nextChange);
  }

  /** Gives whether any container of the call's services is left running. */
  private async stopOurs(): Promise<boolean> {
    const { call, args } = this;
    const { foreground, host } = this.tools;
    const containers = await this.look();
    // Another call has begun since, and has found our database running.
    const users = containers.filter((one) => one.isRunning && !this.isOurs(one) && !this.ranBefore(one));
    const shared = new Set(users.flatMap(({ service }) => [...call.plan.order.neededBy(service)].slice(1)));
    const running = containers.filter((one) => one.isRunning && this.isOurs(one));
    const spared = running.filter((one) => !one.isOneOff && shared.has(one.service));
    const ours = running.filter((one) => !spared.includes(one));
    if (spared.length > 0)
      createLog()(
        'info',
        `leaving ${spared.map(({ name }) => name).join(', ')} running for ${users.map(({ name }) => name).join(', ')}`,
      );

    // Compose stops whole services, in the order of their edges and with their pre_stop hooks.
    const isApart = (one: Container): boolean =>
      one.isOneOff || this.earlier.some((other) => !other.isOneOff && other.service === one.service);
    const apart = ours.filter(isApart).map(({ id }) => id);
    const services = [...new Set(ours.filter((one) => !isApart(one)).map(({ service }) => service))];
    const stopByDocker = async (ids: readonly string[]): Promise<void> => {
      const code = await foreground.runAside(['stop', ...ids]);
      if (code !== 0 && (await this.look()).some((one) => one.isRunning && ids.includes(one.id)))
        throw new Failure("Docker could not stop the job's containers: try `docker compose kill`");
    };
    const stop = async (): Promise<void> => {
      if (apart.length > 0) await stopByDocker(apart);
      const timeout = args.verb === 'up' ? args.valuesOf('timeout').map((seconds) => `--timeout=${seconds}`) : [];
      if (services.length > 0 && (await foreground.runAside([...call.scope, 'stop', ...timeout, ...services])) !== 0)
        await stopByDocker(ours.map(({ id }) => id));
    };
    let isStopped = false;
    const stopping = stop().then(() => (isStopped = true));
    while (!isStopped && foreground.signals.length < 2)
      await Promise.race([stopping, pause(POLL_MS, foreground.nextChange)]);
    if (!isStopped) await docker(['kill', ...ours.map(({ id }) => id)], host.env);
    await stopping;
    return spared.length > 0 || this.earlier.some((one) => !one.isOneOff && call.selected.has(one.service));
  }

  /** Compose may still start a container after our stop, and it never returns while one that it is attached to runs. */
  private async awaitReturn(isAnyStaying: boolean): Promise<void> {
    const { foreground } = this.tools;
    for (let hasEnded = false; !hasEnded;) {
      if (foreground.exitCode === undefined) await pause(LAST_LINES_MS, foreground.nextChange);
      if (foreground.exitCode === undefined && (isAnyStaying || foreground.interruptedCode)) foreground.kill();
      hasEnded = foreground.exitCode !== undefined;
      await this.stopOurs();
    }
    await foreground.ended();
  }

  /** The ends that make the call fail, the first of them first. */
  private failures(containers: readonly Container[]): Container[] {
    const counts = (one: Container): boolean =>
      this.isWork(one) || (this.args.has('abort-on-container-failure') && this.isOurs(one));
    const failed = containers.filter((one) => counts(one) && this.hasRun(one) && !one.isRunning && one.exitCode !== 0);
    return failed.sort(
      (a, b) => Number(b.isOneOff) - Number(a.isOneOff) || Date.parse(a.finishedAt) - Date.parse(b.finishedAt),
    );
  }

  /** Whether all the work has run, to whatever end. */
  private isDone(containers: readonly Container[]): boolean {
    const work = containers.filter((one) => (this.args.verb === 'run' ? one.call === this.id : this.isWork(one)));
    const expected = this.args.verb === 'run' ? this.args.services : this.work;
    return (
      expected.every((name) => work.some(({ service }) => service === name)) &&
      work.every((one) => this.hasRun(one) && !one.isRunning)
    );
  }

  private isWork(one: Container): boolean {
    return one.isOneOff ? one.call === this.id : this.work.includes(one.service) && !this.isTarget(one);
  }

  /** `run tests` starts a one-off, and not the service. */
  private isTarget({ service }: Container): boolean {
    return this.args.verb === 'run' && this.args.services.includes(service);
  }

  private isOurs(one: Container): boolean {
    return one.isOneOff
      ? one.call === this.id
      : this.call.selected.has(one.service) && !this.isTarget(one) && !this.ranBefore(one);
  }

  private ranBefore({ name }: Container): boolean {
    return this.earlier.some((one) => one.name === name);
  }

  /** Whether it has run during this call. Only the engine's own times are compared, since its clock may not be ours. */
  private hasRun({ id, startedAt }: Container): boolean {
    const before = this.call.before.find((one) => one.id === id);
    return startedAt !== undefined && (before?.startedAt !== startedAt || this.earlier.includes(before));
  }

  private look(): Promise<Container[]> {
    return listContainers(this.call.request.project.resolved.name, this.tools.host.env);
  }
}
