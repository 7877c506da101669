import type { Flags } from '../../config/arguments.js';
import { loadConfig, type Policy } from '../../config/config.js';
import { awaitsEnd } from '../../config/dependencies.js';
import type { Environment } from '../../config/environment.js';
import type { OptionName } from '../../config/options.js';
import { parsePreset } from '../../config/presets.js';
import { unknownVariables } from '../../config/settings.js';
import { splitList } from '../../config/values.js';
import { deriveReady, startupAllowance } from './readiness.js';
import type { Request } from './request.js';
import { escapeReferences, readVariables, type Variable, variableFor } from './variables.js';
import { type Container, field, type Warn, type Workload } from './workloads.js';

/** What a wrapper in a pod uses when it is not told. */
const DEFAULT_HOLD = '25s';
const DEFAULT_BIRTH_SECONDS = 30;

export interface PlannedWrapper {
  container: Container;
  /** For the container's `command`, where the kubelet expands variables. */
  args: string[];
  graveyard: string;
  policy: Policy;
  variables: ReadonlyMap<string, Variable>;
}

/** Options go in flags, which leaves `env` to the user. A flag would win, so none is derived for what `env` sets. */
export function planWrapper(container: Container, workload: Workload, request: Request, warn: Warn): PlannedWrapper {
  const variables = readVariables(container.value);
  const known = [...variables.values()].map(({ name, text }) => [name, text] as const);
  const env: Environment = { ...Object.fromEntries(known), KUBERNETES_SERVICE_HOST: 'any' };
  const flags: Flags = { name: [container.name], keystones: request.keystones, sidecars: request.sidecars };
  refuseOwnRoles(flags, variables);

  const { policy: given } = loadConfig(flags, env);
  const derive = (option: OptionName, text: () => string | undefined): void => {
    const value = variableFor(option, variables) ? undefined : text();
    if (value) flags[option] = [value];
  };
  // Only a keystone may tell a mesh to quit, but the others need its network too.
  const presets = request.preset.map((text) => parsePreset(text, {}));
  if (given.role === 'keystone') derive('preset', () => request.preset.join(','));
  else derive('birth-deps', () => presets.flatMap(({ ready }) => ready?.url ?? []).join(','));
  derive('ready', () => deriveReady(container, warn));
  derive('release-on', () => request['release-on'][0] ?? impliedRelease(workload));
  if (given.hold.length > 0) derive('hold-timeout', () => request['hold-timeout'][0] ?? impliedHold(workload));
  derive('birth-timeout', () => request['birth-timeout'][0] ?? impliedBirthTimeout(given, workload, request));

  const { settings, policy, problems } = loadConfig(flags, env);
  for (const { option, message } of problems)
    (variableFor(option, variables)?.where ?? request.whereIs('sidecars')).refuse(message);
  for (const { variable, message } of unknownVariables(env))
    warn(variables.get(variable)?.where ?? container.value, message);
  const args = Object.entries(flags)
    .filter(([, items]) => items.length > 0)
    .map(([option, items]) => escapeReferences(`--${option}=${items.join(',')}`));
  return { container, args, graveyard: settings.graveyard, policy, variables };
}

function refuseOwnRoles(flags: Flags, variables: ReadonlyMap<string, Variable>): void {
  for (const option of ['name', 'keystones', 'sidecars'] as const) {
    const own = variableFor(option, variables);
    if (own && splitList(own.text ?? '?').join() !== flags[option]?.join()) {
      own.where.refuse(`${own.name} disagrees with the --${option} that inject sets: remove the variable`);
    }
  }
  const graveyard = variableFor('graveyard', variables);
  if (graveyard && !graveyard.text?.trim().startsWith('/')) {
    graveyard.where.refuse(`the graveyard is mounted at ${graveyard.name}: give it an absolute path as its value`);
  }
}

function impliedRelease({ spec }: Workload): string | undefined {
  const policy = field(spec, 'restartPolicy').optionalText();
  if (policy === 'Never') return undefined;
  return policy === 'OnFailure' ? 'success' : 'never';
}

/** Leaves the sidecars 5 s to stop in, or a fifth of a short grace period. */
function impliedHold({ spec }: Workload): string | undefined {
  const grace = Number(field(spec, 'terminationGracePeriodSeconds').optionalText());
  const hold = `${Math.max(grace - 5, (grace * 4) / 5)}s`;
  return grace >= 0 && hold !== DEFAULT_HOLD ? hold : undefined;
}

/** A wait must not give up on sidecars that the kubelet still gives time to start. */
function impliedBirthTimeout(policy: Policy, { containers }: Workload, { sidecars }: Request): string | undefined {
  // A timeout that is set no longer pauses for a migration.
  if (policy.birth.some(awaitsEnd)) return undefined;
  const awaited = policy.role === 'sidecar' ? sidecars.slice(0, sidecars.indexOf(policy.name ?? '')) : sidecars;
  const seconds = containers
    .filter(({ name }) => awaited.includes(name))
    .reduce((sum, container) => sum + startupAllowance(container), 0);
  return seconds > DEFAULT_BIRTH_SECONDS ? `${seconds}s` : undefined;
}
