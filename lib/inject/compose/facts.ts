// Tells the planner what Docker would do for a service with no wrapper, and which settings only compose needs.
import { peerNames } from '../../config/dependencies.js';
import { quoted } from '../../log/text.js';
import { isReleased } from '../../plan/derive.js';
import type { Derived, Facts, Group } from '../../plan/unit.js';
import { BadValue, type OneOff } from '../../values/basic.js';
import { parseSignal } from '../../values/signals.js';
import { hasVariable, restartPolicy, RETRIED_CODES } from './project.js';
import type { ProjectRequest } from './request.js';
import { type PlanContext, readHealthcheck, type ServiceUnit } from './unit.js';

/** Stands in for a stop time that is endless or comes from a variable, since `linger` must be a number. */
const UNKNOWN_TIME_MS = 60_000;

interface FactSources {
  group: Group<ServiceUnit>;
  request: ProjectRequest;
  context: PlanContext;
  /** The sidecars that have a gate (see `gateOf`). */
  gated: readonly ServiceUnit[];
  runId: string | undefined;
}

export function readFacts(unit: ServiceUnit, sources: FactSources): Facts {
  const { group, context, gated, runId } = sources;
  const isAwaited = gated.includes(unit) || isNamedIn(unit, 'birth-deps', group);
  const healthcheck = isAwaited ? readHealthcheck(unit, context.isSaved) : undefined;
  const restartsItself = takesOverRestarts(unit, group);
  return {
    readyProbe: healthcheck?.probe,
    readyWithin: healthcheck?.allowanceMs ?? 0,
    retriedCodes: RETRIED_CODES[restartsItself ? 'on-failure' : restartPolicy(unit.service).when],
    stopSignal: stopSignalOf(unit),
    gracePeriod: unit.service.gracePeriod,
    leastGracePeriod: 0,
    preStop: undefined,
    isPid1: false,
    awaits: [],
    adds: {
      'run-id': runId,
      // Any service may be scaled.
      replicas: 'yes',
      order: 'platform',
      // Only a saved override needs this. `epitaph compose` sets the option itself on the container that `run` makes.
      'one-off': context.isSaved && !isWork(unit, group) ? oneOffDetection(unit, sources) : undefined,
      // If the wrapper restarted the child, a peer with a vital dependency on it would never see it end.
      ...(restartsItself &&
        !unit.isSet('restart') &&
        !isNamedIn(unit, 'vital-deps', group) && { restart: 'always', 'max-restarts': 'unlimited' }),
      ...(unit.role === 'keystone' && lingerSettings(group)),
      ...(holdsTerm(unit, sources.request) && holdSettings(unit, sources.request)),
    },
  };
}

/** A released helper exits 0, so Docker may restart it only on a failure. Its wrapper restarts it after other ends. */
export function takesOverRestarts(unit: ServiceUnit, group: Group): boolean {
  return isReleased(unit, group) && restartPolicy(unit.service).when === 'always';
}

/** Whether other services are released when this one ends. If so, its `compose run` container keeps its role. */
export function isWork(unit: ServiceUnit, group: Group<ServiceUnit>): boolean {
  if (unit.role === 'keystone' && group.releaseOn !== 'never') return true;
  return isNamedIn(unit, 'death-deps', group) && !isReleased(unit, group);
}

/** Compose stops a sidecar last anyway, so the wrapper holds a TERM only if the user asks for that. */
export function holdsTerm({ service, given, isSet }: ServiceUnit, { sidecars }: ProjectRequest): boolean {
  return (
    sidecars.includes(service) && (isSet('on-term') ? given.settings['on-term'] === 'hold' : isSet('hold-timeout'))
  );
}

function holdSettings({ name, role }: ServiceUnit, { keystones }: ProjectRequest): Derived {
  const roles: Derived = {
    keystones: keystones.map((keystone) => keystone.name),
    sidecars: [name],
    'release-on': 'never',
  };
  return { 'on-term': 'hold', ...(role === undefined && roles) };
}

/**
 * Makes a keystone's wrapper wait until the helpers have stopped. Otherwise the next `compose run` could find them
 * still stopping, and would not start them again.
 */
function lingerSettings(group: Group<ServiceUnit>): Derived {
  const sidecars = group.units.filter(({ role }) => role === 'sidecar');
  const others = group.units.filter(({ role }) => role === 'unlisted');
  const stopTimeOf = ({ service, given }: ServiceUnit): number => {
    const delay = given.settings['stop-delay'];
    const isUnknown =
      delay === 'never' ||
      hasVariable([service.written.stop_grace_period, service.extension.options.get('stop-delay')]);
    return isUnknown ? UNKNOWN_TIME_MS : delay + service.gracePeriod;
  };
  const linger = sidecars.reduce((sum, sidecar) => sum + stopTimeOf(sidecar), Math.max(0, ...others.map(stopTimeOf)));
  if (linger === 0) return {};
  // A keystone waits for its `sidecars`, which stop last. With no sidecar, we list the other helpers there.
  return sidecars.length > 0 ? { linger } : { linger, sidecars: others.map(({ name }) => name) };
}

function isNamedIn(
  { name }: ServiceUnit,
  option: 'birth-deps' | 'death-deps' | 'vital-deps',
  { units }: Group,
): boolean {
  return units.some(({ given }) => peerNames(given.settings[option]).includes(name));
}

function oneOffDetection(unit: ServiceUnit, { group, context }: FactSources): OneOff | undefined {
  const { written, resolved } = unit.service;
  const hasNameServer = !context.engine.isPodman && (written.network_mode ?? written.runtime) === undefined;
  if (hasNameServer) return `ask:${written.container_name ?? `\${COMPOSE_PROJECT_NAME}-${unit.name}`}`;
  if (!resolved.stdin_open && !resolved.tty) return 'stdin';
  if (!isReleased(unit, group)) return undefined;
  return unit.service.refuse(
    `with stdin_open or tty, and without Docker's name server, its wrapper cannot tell the service from a one-off command: use \`epitaph compose\`, or give --skip ${unit.name}`,
  );
}

function stopSignalOf({ service, image, isSet }: ServiceUnit): number | undefined {
  const signal = service.resolved.stop_signal ?? image?.stopSignal;
  try {
    return signal === undefined || isSet('stop-signal') ? undefined : parseSignal(String(signal));
  } catch (error) {
    if (!(error instanceof BadValue)) throw error;
    return service.refuse(`its stop signal ${quoted(String(signal))} is no signal: set stop_signal to one`);
  }
}
