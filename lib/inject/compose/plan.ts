// Plans the override file of a project, with no I/O. Throws a `UsageError` at the first thing that would not work.
import { type Option, type OptionName, OPTIONS, variableOf } from '../../config/options.js';
import { type Problem, unknownVariables } from '../../config/settings.js';
import { isReleased, sidecarTimeout } from '../../plan/derive.js';
import { type PlannedWrapper, planWrappers } from '../../plan/plan.js';
import { flagsOf, spellDuration } from '../../plan/spelling.js';
import type { Group } from '../../plan/unit.js';
import { chooseWrapped } from '../../plan/wrapping.js';
import { isName } from '../../values/basic.js';
import {
  COPY_SERVICE,
  DECLARE_SERVICE,
  type Delivery,
  EXECUTABLE_MOUNT,
  GRAVEYARD_MOUNT,
  hasOwnInit,
  planDelivery,
  replacesInit,
  SETUP_SERVICE,
  wrapEntrypoint,
} from './delivery.js';
import { holdsTerm, readFacts, takesOverRestarts } from './facts.js';
import { gateOf, StartOrder } from './order.js';
import {
  compact,
  COMPLETED,
  escapeDollars,
  hasVariable,
  restartOnFailureOnly,
  restartPolicy,
  type Service,
  type ServiceModel,
} from './project.js';
import type { ProjectRequest } from './request.js';
import { isComposeCommandJob, type PlanContext, readHealthcheck, readUnits, type ServiceUnit } from './unit.js';

const LOW_MEMORY_MIB = 64;
/** The id is constant, or compose would replace running containers. The set-up service begins each new run. */
export const RUN_ID = 'compose';

export interface Override {
  services: Record<string, object>;
  volumes?: Record<string, object> | undefined;
}

export interface Plan {
  override: Override;
  group: Group<ServiceUnit>;
  wrapped: ServiceUnit[];
  order: StartOrder;
}

/** A plan before its override is written. */
interface DraftPlan extends Omit<Plan, 'override'> {
  request: ProjectRequest;
  context: PlanContext;
}

export function planOverride(request: ProjectRequest, context: PlanContext): Plan {
  request.all
    .find(({ name }) => isAddedService(name))
    ?.refuse('inject added this service: leave its override file out');
  const units = readUnits(request, context);
  for (const { service, given } of units) for (const problem of given.problems) refuseOption(service, problem);
  const group = { units, releaseOn: request.releaseOn };
  const order = new StartOrder(units, request, context, (unit) => mayWrap(unit, request, context));
  const gated = [...order.gated.keys()];
  const holding = units.filter((unit) => holdsTerm(unit, request));
  const served = holding.length > 0 ? request.keystones : [];
  const names = chooseWrapped(
    group,
    [...gated, ...holding, ...served, ...units.filter(callsEpitaph)].map(({ name }) => name),
  );
  const wrapped = units.filter(({ name }) => names.has(name));
  const draft = { group, wrapped, order, request, context };
  checkPlan(draft);

  const runId = isComposeCommandJob(request, context) ? RUN_ID : undefined;
  const facts = wrapped.map((unit) => [unit.name, readFacts(unit, { ...draft, gated, runId })] as const);
  const wrappers = planWrappers(group, new Map(facts), ({ service }, problem) => refuseOption(service, problem));
  const delivery = wrapped.length > 0 ? planDelivery(wrapped, units, request, context, runId) : undefined;
  const keys = new Map(delivery && wrappers.map((wrapper) => [wrapper.unit, wrapService(wrapper, delivery, draft)]));
  const added = delivery && addedServices(wrappers, delivery, draft);
  const services = units.flatMap((unit) => {
    const init = gainsInit(unit, draft) ? { init: true } : undefined;
    const all = compact({ ...(keys.get(unit) ?? init), depends_on: order.added.get(unit.name) });
    return all ? [[unit.name, all] as const] : [];
  });
  return {
    ...draft,
    override: { services: { ...added, ...Object.fromEntries(services) }, volumes: delivery?.volumes },
  };
}

/** Whether the service is one that the override adds. */
export function isAddedService(name: string): boolean {
  return [SETUP_SERVICE, COPY_SERVICE, DECLARE_SERVICE].includes(name) || name.startsWith(gateOf(''));
}

function refuseOption(service: Service, { option, message }: Problem): never {
  const isKey = service.extension.options.has(option);
  return service.refuse(isKey ? message.replace(variableOf(option), `x-epitaph: ${option}`) : message);
}

/** Whether the service itself runs the mounted executable, for example in its healthcheck. */
function callsEpitaph({ service: { resolved } }: ServiceUnit): boolean {
  return JSON.stringify({ ...resolved, volumes: undefined }).includes(`${EXECUTABLE_MOUNT.path}/epitaph`);
}

/** Whether it is safe to wrap a service only to make the start quicker or more reliable. */
function mayWrap(unit: ServiceUnit, request: ProjectRequest, context: PlanContext): boolean {
  const { own, isSaved, existing } = context;
  const hasExecutable = own !== undefined || request.image !== undefined || request.settings.executable.length > 0;
  const goesStale = isSaved && unit.service.resolved.build && !replacesInit(unit, request, context);
  return hasExecutable && !goesStale && !existing?.withoutWrapper.has(unit.name) && !hasOwnInit(unit);
}

/** Whether to add `init: true`. As PID 1, a command with no handler would ignore Ctrl-C and TERM. */
function gainsInit(unit: ServiceUnit, { request, context }: DraftPlan): boolean {
  const isUndecided = unit.service.resolved.init === undefined && !context.existing?.withoutInit.has(unit.name);
  return isComposeCommandJob(request, context) && isUndecided && unit.image !== undefined && !hasOwnInit(unit);
}

function checkPlan({ group, wrapped, order, request, context }: DraftPlan): void {
  const { warn, images, isSaved, isFollowed } = context;
  for (const unit of group.units) {
    const { name, service, role } = unit;
    const { written, resolved } = service;
    for (const { message } of unknownVariables(service.env)) warn(message, name);
    const image = images.get(name);
    const needsImage = wrapped.includes(unit) || request.sidecars.includes(service);
    if (isSaved && needsImage && typeof image === 'string')
      warn(`the image's STOPSIGNAL and HEALTHCHECK are unknown, since ${image}`, name);
    if (
      (role !== undefined || wrapped.includes(unit)) &&
      hasVariable([written.restart, written.deploy?.restart_policy])
    )
      warn('the restart policy has a variable: run inject again when its value changes', name);
    if (
      role === 'keystone' &&
      request.releaseOn !== 'never' &&
      resolved.ports?.length &&
      request.settings['release-on'].length === 0
    )
      warn(
        'a keystone with no `restart: unless-stopped` is taken for a job, so restarting it ends the others: if it is no job, give --release-on never',
        name,
      );
    if (role !== 'keystone' && role !== undefined && order.comesAfterKeystones(name)) {
      service.refuse(
        `it starts when the keystones have ended, so it would be stopped before it ran: make it a keystone too, or give --skip ${name}`,
      );
    }
    if (wrapped.includes(unit)) checkWrapped(unit, group, context);
  }
  if (isFollowed || request.releaseOn === 'never') return;
  for (const keystone of request.keystones) {
    if (restartPolicy(keystone).isLimited)
      warn(
        "no wrapper can count Docker's retries, so if all fail, the sidecars stay and `up` does not return: use `epitaph compose`",
        keystone.name,
      );
    if (isSaved && wrapped.some(({ service }) => !service.isAlwaysWith(keystone)))
      warn(
        'the sidecars stop only when all keystones have ended, so `up` returns only with the profile of this one',
        keystone.name,
      );
  }
}

function checkWrapped(unit: ServiceUnit, group: Group, { warn }: PlanContext): void {
  const { name, service, given } = unit;
  const { resolved } = service;
  if (!isName(name)) {
    service.refuse(
      'a wrapper needs a name of up to 63 characters that starts with a letter or digit: rename it, or give it `x-epitaph: {role: skip}`',
    );
  }
  if (hasOwnInit(unit)) warn('the command may have to be PID 1, as the wrapper now is: if so, give --skip', name);
  const mebibytes = Number(resolved.mem_limit ?? resolved.deploy?.resources?.limits?.memory) / 2 ** 20;
  if (mebibytes > 0 && mebibytes < LOW_MEMORY_MIB)
    warn('the memory limit is low, and the wrapper counts against it: add 32 MiB', name);
  if (resolved.pre_stop?.length && isReleased(unit, group))
    warn(
      'pre_stop runs only when compose stops the service, and not when its wrapper does: use `x-epitaph: {pre-stop: ...}` in its place',
      name,
    );
  const waits = given.settings['birth-deps'].some(
    (dependency) => dependency.kind !== 'peer' || dependency.condition !== 'succeeded',
  );
  if (resolved.post_start?.length && waits)
    warn('post_start runs while the wrapper still waits for its birth-deps: use depends_on in their place', name);
}

/** Returns the keys that put a service under its wrapper. */
function wrapService(wrapper: PlannedWrapper<ServiceUnit>, delivery: Delivery, draft: DraftPlan): object {
  const { group, request, context } = draft;
  const { unit, policy } = wrapper;
  const { service } = unit;
  // Docker's grace period runs while the wrapper holds a TERM, so we lengthen it by the hold.
  const hold = policy.hold.length > 0 && policy.holdTimeout !== 'never' ? policy.holdTimeout : undefined;
  const hasFixedTimes = !hasVariable([service.written.stop_grace_period, unit.variables[variableOf('hold-timeout')]]);
  return {
    ...(replacesInit(unit, request, context)
      ? { init: true }
      : wrapEntrypoint(unit, request.settings.commands.get(unit.name), delivery.executable, context)),
    volumes: delivery.mounts,
    environment: variablesOf(wrapper, context),
    ...(takesOverRestarts(unit, group) && restartOnFailureOnly(service)),
    stop_grace_period: hold && hasFixedTimes ? spellDuration(hold + service.gracePeriod) : undefined,
  };
}

/** The options go into variables, since Docker passes no flags to its init. */
function variablesOf(
  { unit, derived }: PlannedWrapper<ServiceUnit>,
  { isSaved }: PlanContext,
): ServiceModel['environment'] {
  const { name, service, isSet } = unit;
  const texts = Object.entries(flagsOf(derived)).map(([option, items]) => {
    const { shape }: Option = OPTIONS[option as OptionName];
    return [variableOf(option as OptionName), items.join(shape === 'list' ? ',' : '\n')] as const;
  });
  const variables: Record<string, string> = { [variableOf('name')]: name, ...Object.fromEntries(texts) };
  const { stop_signal: signal, stop_grace_period: grace } = service.written;
  if (hasVariable(signal) && !isSet('stop-signal') && !isSet('map-signal'))
    variables[variableOf('stop-signal')] = String(service.copy('stop_signal', (model) => model.stop_signal));
  if (hasVariable(grace) && !isSet('grace-period')) variables[variableOf('grace-period')] = String(grace);
  return {
    ...variables,
    ...(derived.ready && readHealthcheck(unit, isSaved)?.environment),
    ...unit.variables,
  };
}

/** Returns the added services. Also adds the edges to `order` that make every wrapper start after the set-up. */
function addedServices(
  wrappers: readonly PlannedWrapper<ServiceUnit>[],
  delivery: Delivery,
  draft: DraftPlan,
): Override['services'] {
  const { order, wrapped, request, context } = draft;
  const beforeWork = order.neededBy(...request.keystones.map(({ name }) => name));
  const mayBeLate = ({ unit, policy }: PlannedWrapper<ServiceUnit>): boolean =>
    unit.role === 'unlisted' && !policy.isHelper && !beforeWork.has(unit.name);
  const late = context.isSaved ? wrappers.filter(mayBeLate).map(({ unit }) => unit) : [];
  for (const { name } of late) order.add(name, DECLARE_SERVICE, { condition: COMPLETED });
  for (const unit of wrapped.filter((other) => !late.includes(other))) {
    // Compose takes half a second for each edge that it waits on, so only the first wrapped services get this edge.
    const needed = order.neededBy(unit.name);
    const follows = wrapped.some(
      (other) => other !== unit && needed.has(other.name) && !other.service.resolved.profiles?.length,
    );
    if (!follows) order.add(unit.name, SETUP_SERVICE, { condition: COMPLETED });
  }
  const profiles = profilesOf(wrapped);
  const first = Object.entries(delivery.services).map(([name, keys]) => [name, { ...keys, profiles }] as const);
  const gates = wrappers.flatMap((wrapper) => {
    const waiters = order.gated.get(wrapper.unit);
    if (!waiters) return [];
    const { name, service } = wrapper.unit;
    const entrypoint = [escapeDollars(delivery.executable), 'wait', name, ...gateFlags(wrapper, waiters, draft)];
    const keys = {
      entrypoint,
      profiles: service.written.profiles ?? profilesOf(waiters),
      depends_on: order.added.get(gateOf(name)),
    };
    return [[gateOf(name), { ...delivery.commonKeys, ...keys }] as const];
  });
  const declare = {
    ...delivery.commonKeys,
    entrypoint: [escapeDollars(delivery.executable), 'install', `--graveyard=${GRAVEYARD_MOUNT.path}`, '--declare-run'],
    profiles: profilesOf(late),
    depends_on: { [SETUP_SERVICE]: { condition: COMPLETED } },
  };
  return Object.fromEntries([...first, ...gates, ...(late.length > 0 ? [[DECLARE_SERVICE, declare] as const] : [])]);
}

function gateFlags(
  { unit: sidecar, derived }: PlannedWrapper<ServiceUnit>,
  waiters: readonly ServiceUnit[],
  { context }: DraftPlan,
): string[] {
  const { service, given } = sidecar;
  const allowance = sidecarTimeout(readHealthcheck(sidecar, context.isSaved)?.allowanceMs ?? 0, given.settings);
  // If several waiters set a birth timeout, the longest one applies.
  const [timeout = spellDuration(allowance)] = waiters
    .toSorted((a, b) => birthTimeoutOf(b) - birthTimeoutOf(a))
    .flatMap((waiter) => waiter.variables[variableOf('birth-timeout')] ?? []);
  const runId = service.extension.options.get('run-id') ?? derived['run-id'] ?? given.settings['run-id'];
  if (context.isSaved && runId !== undefined && !service.extension.options.has('run-id'))
    service.refuse(
      'the service that waits for it cannot see its EPITAPH_RUN_ID: write that as run-id in its x-epitaph',
    );
  const flags = [`--graveyard=${GRAVEYARD_MOUNT.path}`, `--timeout=${timeout}`];
  return runId === undefined ? flags : [...flags, `--run-id=${runId}`];
}

function birthTimeoutOf({ given: { settings } }: ServiceUnit): number {
  return settings['birth-timeout'] === 'never' ? Number.MAX_VALUE : settings['birth-timeout'];
}

/**
 * Enables an added service exactly when a service that needs it is enabled. `up --wait` fails if a service exits and no
 * other awaits it.
 */
function profilesOf(units: readonly ServiceUnit[]): string[] | undefined {
  const lists = units.map(({ service }) => service.written.profiles ?? []);
  return lists.some((list) => list.length === 0) ? undefined : [...new Set(lists.flat())];
}
