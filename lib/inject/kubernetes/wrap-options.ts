import type { Flags } from '../../config/arguments.js';
import { leavesOf } from '../../config/conditions.js';
import type { Config } from '../../config/config.js';
import { awaitsEnd, peerNames } from '../../config/dependencies.js';
import { type Option, type OptionName, OPTIONS, variableOf } from '../../config/options.js';
import { unknownVariables } from '../../config/settings.js';
import type { Edit } from '../../documents/edits.js';
import type { Warn } from './field.js';
import type { ImageFacts } from './images.js';
import type { Member } from './member.js';
import { type PlacedPreset, presetsBefore } from './presets.js';
import { deriveReady, readyAllowance } from './readiness.js';
import type { Request } from './request.js';
import { platformRestart, type RestartPolicy, retriedCodes, sidecarRestart } from './restarts.js';
import {
  graceSeconds,
  holdSeconds,
  LEAST_GRACE_SECONDS,
  movePreStop,
  stopSignalOf,
  warnOfShortHold,
  warnOfUnreadSignal,
} from './stopping.js';
import { escapeReferences } from './variables.js';
import type { Workload } from './workloads.js';
import { wrapperConfig } from './wrapper-config.js';

const DEFAULT_BIRTH_SECONDS = 30;
/** What a wrapper in a pod does when it is not told, so that these need not be written. */
const DEFAULTS: Partial<Record<OptionName, string>> = {
  'release-on': 'exit',
  'hold-timeout': '25s',
  'grace-period': '30s',
};

/** The user may give these for the whole pod. */
const POD_OPTIONS = ['release-on', 'hold-timeout', 'birth-timeout'] as const;

/** A URL with a header that may be a secret. */
const SENDS_HEADER = /^https?:.*[#&]header=(?!(host|accept|user-agent):)/i;

/** What the options of each wrapper in a pod are derived from. */
export interface PodFacts {
  workload: Workload;
  request: Request;
  members: readonly Member[];
  presets: readonly PlacedPreset[];
  restartPolicy: RestartPolicy;
  releaseOn: string;
  images: ReadonlyMap<string, ImageFacts>;
  warn: Warn;
}

export interface PlannedWrapper extends Pick<Config, 'settings' | 'policy'> {
  member: Member;
  /** For the container's `command`, where the kubelet expands variables. */
  args: string[];
  /** The presets that it waits for. */
  presets: PlacedPreset[];
  /** Take out of the container what the wrapper does in its place, and set the options that are no flags. */
  edits: Edit[];
}

/** Sets an option, unless the user has. `text` is not called then, so that it gives no warning either. */
type Derive = (option: OptionName, text: () => string | undefined) => void;

/** Options go in flags, which leaves `env` to the user. A flag would win, so none is derived for what `env` sets. */
export function planWrapper(member: Member, pod: PodFacts): PlannedWrapper {
  const { request, warn } = pod;
  const { name, given, env, variables } = member;
  const flags: Flags = { ...member.givenFlags };
  const derive: Derive = (option, text) => {
    if (member.sourceOf(option)) return;
    const forPod = POD_OPTIONS.filter((candidate) => candidate === option).flatMap((setting) => request[setting])[0];
    const value = forPod ?? text();
    if (value && (forPod ?? value !== DEFAULTS[option])) flags[option] = [value];
  };

  // Only a keystone may tell a mesh to quit, but the others need its network too.
  const presets = given.role === 'keystone' ? [...pod.presets] : presetsBefore(name, pod.presets, request);
  if (given.role === 'keystone') derive('preset', () => request.preset.join(','));
  else derivePresetWaits(member, presets, warn, derive);
  derive('ready', () => deriveReady(member, pod.members, warn));
  derive('birth-timeout', () => impliedBirthTimeout(member, presets, pod));
  deriveRestarts(member, pod, derive);
  const edits = deriveStopping(member, wrapperConfig(flags, env), pod, derive);

  const { settings, policy, problems } = wrapperConfig(flags, env);
  for (const { option, message } of problems) (member.sourceOf(option) ?? request.whereIs('sidecars')).refuse(message);
  for (const { variable, message } of variables.size > 0 ? unknownVariables(env) : []) {
    warn(variables.get(variable)?.where ?? member.value, message);
  }
  // Every user of the node can read a command line.
  for (const option of ['ready', 'pre-stop'] as const) {
    const [text = ''] = flags[option] ?? [];
    if (member.sourceOf(option) || !SENDS_HEADER.test(text)) continue;
    flags[option] = [];
    edits.push(setVariable(member, variableOf(option), text));
  }
  return { member, args: argsOf(flags), settings, policy, presets, edits };
}

function setVariable({ value: container, variables }: Member, name: string, text: string): Edit {
  const value = escapeReferences(text);
  const empty = variables.get(name)?.where;
  return empty
    ? { op: 'set', path: empty.get('value').path, value }
    : { op: 'insert', path: container.get('env').path, at: 'end', items: [{ name, value }] };
}

function derivePresetWaits(member: Member, presets: readonly PlacedPreset[], warn: Warn, derive: Derive): void {
  const urls = presets.flatMap(({ ready }) => ready?.url ?? []);
  derive('birth-deps', () => urls.join(','));
  const own = member.sourceOf('birth-deps');
  const dropped = urls.filter((url) => !member.given.birth.some(({ label }) => label === url));
  if (own && dropped.length > 0)
    warn(own, `${member.name} has birth-deps of its own, so it does not wait for the preset: add ${dropped.join(',')}`);
}

function deriveRestarts(member: Member, pod: PodFacts, derive: Derive): void {
  derive('release-on', () => pod.releaseOn);
  // Whoever asks for `exit` wants the first end to release.
  const wantsList =
    pod.releaseOn === 'exit' && pod.request['release-on'].length === 0 && !member.sourceOf('release-on');
  derive('platform-restart', () => platformRestart(retriedCodes(member, pod.restartPolicy), wantsList));
  if (member.given.role !== 'sidecar' || member.sourceOf('restart')) return;
  const isToldToQuit = pod.presets.some(({ container }) => container?.name === member.name);
  const restart = sidecarRestart(member, pod.members, pod.restartPolicy, isToldToQuit);
  derive('restart', () => restart);
  if (restart) derive('max-restarts', () => 'unlimited');
}

function deriveStopping(member: Member, { policy }: Config, pod: PodFacts, derive: Derive): Edit[] {
  const { workload, warn } = pod;
  const image = pod.images.get(member.name)?.config;
  derive('stop-signal', () => {
    if (!image && policy.role === 'sidecar') warnOfUnreadSignal(member, workload, warn);
    return stopSignalOf(member, image, warn);
  });
  if (policy.hold.length > 0) {
    derive('hold-timeout', () => {
      const seconds = holdSeconds(member, workload);
      warnOfShortHold(member, seconds, pod.members, warn);
      return `${seconds}s`;
    });
  }

  const grace = graceSeconds(workload);
  const isReleased = policy.role !== 'keystone' && leavesOf(policy.death).length > 0;
  const moved = isReleased ? movePreStop(member, warn) : undefined;
  if (!moved) {
    derive('grace-period', () => `${Math.max(grace, LEAST_GRACE_SECONDS)}s`);
    return [];
  }
  derive('pre-stop', () => moved.action);
  derive('action-timeout', () => `${grace}s`);
  derive('grace-period', () => `${grace + LEAST_GRACE_SECONDS}s`);
  return [moved.edit];
}

/** A wait must not give up on containers that their own probes still give time to start. */
function impliedBirthTimeout(member: Member, presets: readonly PlacedPreset[], pod: PodFacts): string | undefined {
  const { name, given } = member;
  // A timeout that is set no longer pauses for a migration.
  if (given.birth.some(awaitsEnd)) return undefined;
  const { sidecars } = pod.request;
  const awaited = [
    ...(given.role === 'sidecar' ? sidecars.slice(0, sidecars.indexOf(name)) : sidecars),
    ...peerNames(given.birth),
    ...presets.map(({ container }) => container?.name),
  ];
  const seconds = pod.workload.containers
    .filter((container) => awaited.includes(container.name))
    .reduce((sum, container) => sum + readyAllowance(container), 0);
  return seconds > DEFAULT_BIRTH_SECONDS ? `${seconds}s` : undefined;
}

function argsOf(flags: Flags): string[] {
  return Object.entries(flags).flatMap(([option, items]) => {
    const { shape }: Option = OPTIONS[option as OptionName];
    // A command may hold commas, so it gets a flag to itself.
    const isJoined = shape === 'list' && items.length > 0 && !items.some((item) => /^exec:/i.test(item));
    return (isJoined ? [items.join(',')] : items).map((item) => escapeReferences(`--${option}=${item}`));
  });
}
