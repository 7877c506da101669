import { LOG_FORMATS, LOG_LEVELS } from '../log/logger.js';
import { parsePolledProbe } from '../probes/schemes.js';
import {
  type Environment,
  keyword,
  parseCount,
  parseDuration,
  parseInterval,
  parseLimit,
  parseName,
  parseOneOff,
  parsePath,
  parsePause,
  parseTimeout,
  parseUser,
} from '../values/basic.js';
import { parseSignal, parseSignalMapping } from '../values/signals.js';
import { parseAction, parseChangeRule, parseNotifier, parseStopAction } from './actions.js';
import { parseDependency, parseReadyProbe, parseVitalDependency, splitDependencies } from './dependencies.js';
import { parsePlatformRestart } from './platform-restart.js';
import { parsePreset, PRESETS } from './presets.js';

/** The headings of `--help` and of the reference, in their order. */
const GROUPS = {
  identity: 'Name and graveyard',
  roles: 'Keystones, sidecars and presets',
  child: "The child's user and variables",
  starting: 'Starting',
  health: 'Health',
  ending: 'When to stop',
  stopping: 'How to stop',
  restarts: 'Restarts',
  actions: 'Hooks and notifiers',
  kubernetes: 'Kubernetes',
  logs: 'Logs',
};

export interface Option<Item = unknown> {
  /** `list` splits on commas and newlines. `lines` holds commands: one item a flag, or one a line of the variable. */
  shape: 'single' | 'list' | 'lines';
  /** For a `list` in which some commas belong to an item. */
  split?: (text: string) => string[];
  placeholder: string;
  parse: (text: string, env: Environment) => Item;
  default?: string;
  /** For a default that is worked out at run time. */
  defaultNote?: string;
  /** Whether `KUBEXIT_` works as a prefix too. */
  kubexit?: true;
  help: string;
}

const duration = { shape: 'single', placeholder: 'DURATION', parse: parseDuration } as const;
const name = { shape: 'single', placeholder: 'NAME', parse: parseName } as const;
const names = { shape: 'list', placeholder: 'NAMES', parse: parseName } as const;
const dependencies = { shape: 'list', placeholder: 'DEPS', split: splitDependencies } as const;
const actions = { shape: 'lines', placeholder: 'ACTION', parse: parseAction } as const;

interface Choice<Word> {
  shape: 'single';
  placeholder: string;
  parse: (text: string) => Word;
  default: string;
}

/** The first word is the default. */
function choice<const Word extends string>(...words: readonly [Word, ...Word[]]): Choice<Word> {
  return { shape: 'single', placeholder: words.join('|'), parse: keyword(...words), default: words[0] };
}

/** Every wrap option. Its flag, its variable, `--help` and the reference in the docs all come from here. */
export const OPTIONS = {
  name: {
    group: 'identity',
    ...name,
    kubexit: true,
    help: 'The name of the tombstone. Without one, nothing is written.',
  },
  graveyard: {
    group: 'identity',
    shape: 'single',
    placeholder: 'DIR',
    parse: parsePath,
    default: '/graveyard',
    kubexit: true,
    help: 'The directory that the wrappers share.',
  },
  'run-id': {
    group: 'identity',
    ...name,
    placeholder: 'ID',
    help: 'Count only the wrappers that have the same id.',
  },
  replicas: {
    group: 'identity',
    ...choice('no', 'yes'),
    help: 'Let several wrappers share the name, as NAME, NAME.2 and so on. The others see them as one.',
  },
  'one-off': {
    group: 'identity',
    shape: 'single',
    placeholder: 'no|yes|ask:CONTAINER|stdin',
    parse: parseOneOff,
    default: 'no',
    help: 'epitaph sets this for compose. In a container that `compose run` made, the wrapper takes no name, and lets its command finish.',
  },
  keystones: {
    group: 'roles',
    ...names,
    help: 'The wrappers that do the work. The others are stopped when these have ended.',
  },
  sidecars: { group: 'roles', ...names, help: 'Helpers that start first, in this order, and stop last, in reverse.' },
  'release-on': {
    group: 'roles',
    ...choice('exit', 'success', 'never'),
    help: 'When to stop the others, and the sidecars of presets: once the keystones have ended, only if they succeeded, or never.',
  },
  order: {
    group: 'roles',
    ...choice('roles', 'platform'),
    help: 'epitaph sets this for compose. With platform, the wrapper leaves the order of starting and stopping to compose.',
  },
  linger: {
    group: 'roles',
    ...duration,
    default: '0s',
    help: 'How long a keystone waits for its sidecars to stop before it exits.',
  },
  preset: {
    group: 'roles',
    shape: 'list',
    placeholder: 'PRESET[@HOST[:PORT]]',
    parse: parsePreset,
    help: `Wait for a sidecar that is not wrapped, and tell it to quit: ${Object.keys(PRESETS).join(', ')}.`,
  },
  user: {
    group: 'child',
    shape: 'single',
    placeholder: 'USER[:GROUP]',
    parse: parseUser,
    help: 'Run the child, and its hooks and probes, as this user. Each part is a name or a number.',
  },
  'env-file': {
    group: 'child',
    shape: 'lines',
    placeholder: 'PATH',
    parse: parsePath,
    help: 'A file of NAME=VALUE lines for the child. It is read at each start, after the birth dependencies.',
  },
  'birth-deps': {
    group: 'starting',
    ...dependencies,
    parse: (text: string) => parseDependency(text, 'ready'),
    kubexit: true,
    help: 'Start the child when all of these are met. A bare name means NAME:ready.',
  },
  'birth-timeout': {
    group: 'starting',
    ...duration,
    default: '30s',
    kubexit: true,
    help: 'How long to wait for them. Unless you set this, the time that NAME runs does not count in a wait for its end, such as NAME:succeeded.',
  },
  'on-birth-timeout': {
    group: 'starting',
    ...choice('fail', 'start'),
    help: 'Exit 124, or warn and start the child anyway.',
  },
  ready: {
    group: 'starting',
    shape: 'lines',
    placeholder: 'PROBE',
    parse: parseReadyProbe,
    help: 'A probe that must pass before this wrapper counts as ready. With none, it is ready when its child has started.',
  },
  'ready-timeout': {
    group: 'starting',
    ...duration,
    parse: parseTimeout,
    default: 'never',
    help: 'Stop a child that is not ready this long after its start. Unless --restart applies, exit 124.',
  },
  health: {
    group: 'health',
    shape: 'lines',
    placeholder: 'PROBE',
    parse: parsePolledProbe,
    help: 'A probe that is checked again and again once this wrapper is ready.',
  },
  'health-interval': {
    group: 'health',
    ...duration,
    parse: parseInterval,
    default: '10s',
    help: 'The pause between two checks, and the time that each may take (2s at least).',
  },
  'health-failures': {
    group: 'health',
    shape: 'single',
    placeholder: 'N',
    parse: parseCount,
    default: '3',
    help: 'How many failed checks in a row make the child unhealthy.',
  },
  'on-unhealthy': {
    group: 'health',
    ...choice('stop', 'report'),
    help: 'Stop the child as failed, or only count as not ready until a check passes.',
  },
  'death-deps': {
    group: 'ending',
    ...dependencies,
    parse: (text: string) => parseDependency(text, 'exited'),
    kubexit: true,
    help: 'Stop the child and exit 0 when one of these is met. A bare name means NAME:exited.',
  },
  'death-mode': {
    group: 'ending',
    ...choice('any', 'all'),
    help: 'Whether one death dependency is enough, or all must be met.',
  },
  'appear-timeout': {
    group: 'ending',
    ...duration,
    default: 'never',
    help: 'Stop the child and exit 124 if a wrapper in --death-deps has no tombstone by then.',
  },
  'vital-deps': {
    group: 'ending',
    ...dependencies,
    parse: parseVitalDependency,
    help: 'Stop the child and fail when one of these ends. A bare name means NAME:exited.',
  },
  'run-timeout': {
    group: 'ending',
    ...duration,
    parse: parseTimeout,
    default: 'never',
    help: 'Stop the child and exit 124 this long after its first start.',
  },
  'stop-delay': {
    group: 'ending',
    ...duration,
    default: '0s',
    help: 'How long the child runs on after its death dependencies are met.',
  },
  'stop-signal': {
    group: 'stopping',
    shape: 'single',
    placeholder: 'SIGNAL|none',
    parse: (text: string) => (text.toLowerCase() === 'none' ? 'none' : parseSignal(text)),
    default: 'TERM',
    help: 'The signal that stops the child, also sent in place of a forwarded TERM.',
  },
  'map-signal': {
    group: 'stopping',
    shape: 'list',
    placeholder: 'FROM=TO',
    parse: parseSignalMapping,
    help: 'Pass one signal on as another, or with none not at all.',
  },
  'signal-scope': {
    group: 'stopping',
    ...choice('child', 'group'),
    help: 'Signal the child alone, or its process group.',
  },
  'grace-period': {
    group: 'stopping',
    ...duration,
    default: '30s',
    kubexit: true,
    help: 'The time from the start of a stop to KILL.',
  },
  leftovers: {
    group: 'stopping',
    shape: 'single',
    placeholder: 'stop|leave|wait',
    parse: keyword('stop', 'leave', 'wait'),
    defaultNote: 'leave after a success on a host; stop otherwise',
    help: 'What becomes of the processes that the child leaves running. With wait, the wrapper lives until the last has ended.',
  },
  forgive: {
    group: 'stopping',
    ...choice('released', 'terminated', 'always', 'never'),
    help: "When to exit 0 whatever the child's code. released: if it was no longer needed. terminated: also if a TERM that the wrapper got killed it. always: also if it crashed.",
  },
  'on-term': {
    group: 'stopping',
    ...choice('forward', 'hold'),
    defaultNote: 'forward; hold for a sidecar',
    help: 'When the wrapper gets TERM, pass it on at once, or hold it back until the keystones or the death dependencies have ended.',
  },
  'uncaught-term': {
    group: 'stopping',
    ...choice('forward', 'drop'),
    help: 'Pass TERM on to a child that has no handler for it, or drop it, as the kernel does for PID 1.',
  },
  'hold-timeout': {
    group: 'stopping',
    ...duration,
    defaultNote: '25s in Kubernetes, 8s elsewhere',
    help: 'The longest that a TERM is held back.',
  },
  restart: {
    group: 'restarts',
    ...choice('no', 'on-failure', 'always'),
    help: 'Start the child again when it ends by itself.',
  },
  'restart-delay': {
    group: 'restarts',
    ...duration,
    parse: parsePause,
    default: '100ms',
    help: 'The shortest pause before a restart. A child that keeps failing gets longer ones, up to 10s.',
  },
  'max-restarts': {
    group: 'restarts',
    shape: 'single',
    placeholder: 'N|unlimited',
    parse: parseLimit,
    default: '5',
    help: 'How many restarts in a row. A minute of staying up resets the count, and so does an exit of 0, unless the child and its delay took less than 300ms.',
  },
  'platform-restart': {
    group: 'restarts',
    shape: 'single',
    placeholder: 'no|on-failure|always|CODES',
    parse: parsePlatformRestart,
    defaultNote: 'not set',
    help: 'What Kubernetes or compose does when this wrapper exits. The others go on waiting for one that will be restarted.',
  },
  'pre-stop': { group: 'actions', ...actions, parse: parseStopAction, help: 'Runs before the stop signal.' },
  'post-stop': {
    group: 'actions',
    ...actions,
    parse: parseStopAction,
    help: 'Runs on every exit, even if the child never started.',
  },
  'on-peer-exit': { group: 'actions', ...actions, help: 'Runs once for each other wrapper that ends.' },
  notifier: {
    group: 'actions',
    shape: 'lines',
    placeholder: 'NAME=ACTION',
    parse: parseNotifier,
    help: 'An action that `epitaph notify NAME` can ask for.',
  },
  'on-change': {
    group: 'actions',
    shape: 'lines',
    placeholder: 'PATH=ACTION',
    parse: parseChangeRule,
    help: 'Runs once for each change of a file or a directory.',
  },
  'action-timeout': {
    group: 'actions',
    ...duration,
    default: '10s',
    help: 'The time allowed to each hook and notifier.',
  },
  'pod-name': {
    group: 'kubernetes',
    ...name,
    parse: parsePath,
    defaultNote: "the pod in the service account's token, or the hostname",
    kubexit: true,
    help: 'The pod that k8s:// dependencies are about.',
  },
  namespace: {
    group: 'kubernetes',
    ...name,
    defaultNote: "the service account's",
    kubexit: true,
    help: "That pod's namespace.",
  },
  'istio-status': {
    group: 'kubernetes',
    shape: 'single',
    placeholder: 'JSON',
    parse: (text: string) => text,
    help: "The pod's annotation sidecar.istio.io/status. If it shows a native sidecar, the preset istio does not tell it to quit.",
  },
  'log-level': {
    group: 'logs',
    ...choice(...LOG_LEVELS),
    default: 'info',
    help: 'The least that is logged to stderr.',
  },
  'log-format': { group: 'logs', ...choice(...LOG_FORMATS), help: 'Plain lines, or one JSON object a line.' },
} as const satisfies Record<string, Option & { group: keyof typeof GROUPS }>;

export type OptionName = keyof typeof OPTIONS;
export const OPTION_NAMES = Object.keys(OPTIONS) as OptionName[];

type ValueOf<O extends Option> = O['shape'] extends 'single'
  ? ReturnType<O['parse']> | (O extends { default: string } ? never : undefined)
  : ReturnType<O['parse']>[];

/** The value of every option. */
export type Settings = { [Name in OptionName]: ValueOf<(typeof OPTIONS)[Name]> };

export function optionsByGroup(): [heading: string, options: OptionName[]][] {
  return Object.entries(GROUPS).map(([group, heading]) => [
    heading,
    OPTION_NAMES.filter((option) => OPTIONS[option].group === group),
  ]);
}

export function defaultOf(option: Option): string | undefined {
  return option.defaultNote ?? option.default;
}

export function isOptionName(text: string): text is OptionName {
  return Object.hasOwn(OPTIONS, text);
}

export function variableOf(option: OptionName, prefix: 'EPITAPH' | 'KUBEXIT' = 'EPITAPH'): string {
  return `${prefix}_${option.toUpperCase().replaceAll('-', '_')}`;
}

/** The child keeps the graveyard and the run id, so that a script under a wrapper can start wrappers of its own. */
export const WITHHELD_VARIABLES = OPTION_NAMES.filter((option) => option !== 'graveyard' && option !== 'run-id').map(
  (option) => variableOf(option),
);
