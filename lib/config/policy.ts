import { containerProbe, type Probe } from '../probes/probe.js';
import { type Duration, type Environment, inKubernetes } from '../values/basic.js';
import { SIGNALS } from '../values/signals.js';
import type { Action } from './actions.js';
import { type Condition, type Dependency, gone, type Leaf, NEVER, peerNames } from './dependencies.js';
import type { Settings } from './options.js';
import { type Preset, presetsToQuit } from './presets.js';
import { planRole, type Role } from './roles.js';
import type { Reading } from './settings.js';

/** Everything that the machine's decisions depend on. Roles, presets and kubexit's variables are already worked into it. */
export interface Policy {
  name: string | undefined;
  role: Role | undefined;
  /** The wrapper is a sidecar or has death dependencies, so it serves other wrappers. */
  isHelper: boolean;
  /** The platform starts the wrappers in order, opens each run, and has waited for every success that is asked for. */
  isOrdered: boolean;
  /** Nobody follows the child's life in this wrapper's log, so how it is signalled and how it exits is only debug. */
  isQuiet: boolean;
  logsEverything: boolean;
  /** Something comes before each start: env files are read, a watch begins, or the last output is drained. */
  preparesStart: boolean;
  /** Under `up`: a keystone that fails lets its vital sidecars run on for a moment, so that a crash shows as one. */
  pausesAfterFailure: boolean;
  birth: Dependency[];
  birthTimeout: Duration;
  birthTimeoutPauses: boolean;
  /** The option that a timeout's message tells the user to raise. */
  timeoutSetting: string;
  onBirthTimeout: Settings['on-birth-timeout'];
  platformRestart: Settings['platform-restart'];
  /** Whether to expect that the platform restarts a peer whose tombstone does not say. */
  expectsRetries: boolean;
  /** The keystones and the sidecars. */
  members: string[];
  /** Set for a keystone that waits for its sidecars to end before it exits. */
  linger: { timeout: Duration; sidecars: string[] } | undefined;
  releaseOn: Settings['release-on'];
  /** The other keystones that must end before the sidecars are released. */
  otherKeystones: string[];
  ready: Probe[];
  readyTimeout: Duration;
  runTimeout: Duration;
  health: { interval: number; failures: number; stops: boolean } | undefined;
  death: Condition;
  appearTimeout: Duration;
  vital: Dependency[];
  /** An outside TERM is held until all of these hold. */
  hold: Leaf[];
  holdTimeout: Duration;
  dropsUncaughtTerm: boolean;
  stopDelay: Duration;
  stopSignal: number | 'none';
  /** The signal that is forwarded in place of each mapped signal. 0 drops it. */
  signalMap: Record<number, number>;
  signalScope: Settings['signal-scope'];
  gracePeriod: Duration;
  leftovers: Settings['leftovers'];
  forgive: Settings['forgive'];
  restart: Settings['restart'];
  restartDelay: number;
  maxRestarts: number | 'unlimited';
  actions: {
    hasPreStop: boolean;
    /** The longest that all of `--pre-stop` can take. */
    preStopTakes: Duration;
    /** The longest that a notifier and then its undo can take. */
    undoTakes: Duration;
    hasPostStop: boolean;
    hasPeerHooks: boolean;
    /** Notifiers, or actions for `--on-change`. */
    hasNotifiers: boolean;
    timeout: Duration;
  };
  /** The sidecars that are not wrapped, and so have to be told to quit. */
  presets: Pick<Preset, 'name' | 'ready'>[];
}

/** In `up`, the processes that need this wrapper's child, and so must stop before it. */
export interface Dependents {
  onTerm: readonly string[];
  /** The dependents that are also released when the keystones end. */
  onRelease: readonly string[];
}

export function compilePolicy({ settings, sources }: Reading, env: Environment, dependents?: Dependents): Policy {
  const plan = planRole(settings, dependents?.onRelease);
  const outlived = sources['on-term'] && settings['on-term'] === 'forward' ? [] : (dependents?.onTerm ?? []);
  const deathDeps = settings['death-deps'];
  const explicit: Condition = deathDeps.length > 0 ? { kind: settings['death-mode'], of: deathDeps } : NEVER;
  const isOrdered = settings.order === 'platform';
  const holds = sources['on-term'] ? settings['on-term'] === 'hold' : plan?.role === 'sidecar' && !isOrdered;
  const served = [
    ...peerNames(deathDeps).map(gone),
    ...deathDeps.flatMap((dependency) =>
      dependency.kind === 'k8s' ? [containerProbe(dependency.container, 'exited')] : [],
    ),
    ...deathDeps.filter((dependency) => dependency.kind === 'file'),
    ...(plan?.outlives ?? []),
  ];
  return {
    name: settings.name,
    role: plan?.role,
    // A service that compose keeps running is a helper too, since failing it would only make compose restart it.
    isHelper:
      plan?.role === 'sidecar' ||
      deathDeps.length > 0 ||
      (isOrdered && plan?.role === 'unlisted' && settings['platform-restart'] === 'on-failure'),
    isOrdered,
    isQuiet: settings.name === undefined && settings.restart === 'no',
    logsEverything: settings['log-level'] === 'debug',
    preparesStart:
      settings['env-file'].length > 0 ||
      settings['on-change'].length > 0 ||
      settings.ready.some(({ kind }) => kind === 'log'),
    pausesAfterFailure: dependents !== undefined && plan?.role === 'keystone' && settings['vital-deps'].length > 0,
    birth: [...(plan?.birth ?? []), ...settings.preset.flatMap(({ ready }) => ready ?? []), ...settings['birth-deps']],
    birthTimeout: settings['birth-timeout'],
    birthTimeoutPauses: !sources['birth-timeout'],
    timeoutSetting: settings.name === undefined ? '--birth-timeout' : `--birth-timeout on ${settings.name}`,
    onBirthTimeout: settings['on-birth-timeout'],
    platformRestart: settings['platform-restart'],
    expectsRetries: settings['release-on'] !== 'exit',
    members: [...settings.keystones, ...settings.sidecars],
    ready: settings.ready,
    readyTimeout: settings['ready-timeout'],
    runTimeout: settings['run-timeout'],
    health:
      settings.health.length === 0
        ? undefined
        : {
            interval: settings['health-interval'],
            failures: settings['health-failures'],
            stops: settings['on-unhealthy'] === 'stop',
          },
    // The role releases the wrapper regardless of its death dependencies, even with --death-mode all.
    death: plan?.release
      ? // rule: --death-mode all does not hold up a release
        { kind: 'any', of: [explicit, plan.release] }
      : explicit,
    appearTimeout: settings['appear-timeout'],
    vital: settings['vital-deps'],
    hold: [...(holds ? served : []), ...outlived.map(gone)],
    holdTimeout: settings['hold-timeout'] ?? (inKubernetes(env) ? 25_000 : 8_000),
    dropsUncaughtTerm: settings['uncaught-term'] === 'drop',
    stopDelay: settings['stop-delay'],
    stopSignal: termMapping(settings) ?? settings['stop-signal'],
    signalMap: Object.fromEntries(
      settings['map-signal']
        .filter(({ from, to }) => from !== SIGNALS.SIGTERM || to === 0)
        .map(({ from, to }) => [from, to]),
    ),
    signalScope: settings['signal-scope'],
    gracePeriod: settings['grace-period'],
    leftovers: settings.leftovers,
    forgive: settings.forgive,
    restart: settings.restart,
    restartDelay: settings['restart-delay'],
    maxRestarts: settings['max-restarts'],
    actions: {
      hasPreStop: settings['pre-stop'].length > 0,
      preStopTakes: longestRun(settings['pre-stop'], settings['action-timeout']),
      undoTakes: longestUndo(settings),
      hasPostStop: settings['post-stop'].length > 0,
      hasPeerHooks: settings['on-peer-exit'].length > 0,
      hasNotifiers: settings.notifier.length + settings['on-change'].length > 0,
      timeout: settings['action-timeout'],
    },
    presets: presetsToQuit(settings).map(({ name, ready }) => ({ name, ready })),
    linger:
      plan?.role === 'keystone' && settings.linger !== 0
        ? { timeout: settings.linger, sidecars: settings.sidecars }
        : undefined,
    releaseOn: settings['release-on'],
    otherKeystones: awaitedKeystones(settings),
  };
}

/** A TERM that is passed on as another signal still asks for a stop, so that signal is the stop signal. */
export function termMapping(settings: Settings): number | undefined {
  return settings['map-signal'].find(({ from, to }) => from === SIGNALS.SIGTERM && to !== 0)?.to;
}

function longestRun(actions: readonly Action[], timeout: Duration): Duration {
  const durations = actions.map((action) => (action.kind === 'sleep' ? action.ms : timeout));
  return durations.reduce<Duration>((sum, one) => (sum === 'never' || one === 'never' ? 'never' : sum + one), 0);
}

function longestUndo({ notifier, 'action-timeout': timeout }: Settings): Duration {
  if (timeout === 'never') return timeout;
  return 2 * Math.max(timeout, ...notifier.map(({ action }) => (action.kind === 'sleep' ? action.ms : 0)));
}

/** With replicas, the wrapper's own name stands for its other copies. */
function awaitedKeystones({ name, keystones, replicas }: Settings): string[] {
  if (replicas === 'no' || name === undefined) return keystones.filter((keystone) => keystone !== name);
  return keystones.length > 0 ? keystones : [name];
}
