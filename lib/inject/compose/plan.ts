// Plans the override file of a project. It is pure, and throws a `UsageError` at the first thing that would not work.
import { type Option, type OptionName, OPTIONS, variableOf } from '../../config/options.js';
import { unknownVariables } from '../../config/settings.js';
import { isName } from '../../config/values.js';
import { DEFAULT_WAIT_MS, isReleased } from '../../plan/derive.js';
import { type PlannedWrapper, planWrappers } from '../../plan/plan.js';
import { flagsOf, spellDuration } from '../../plan/spelling.js';
import type { Group } from '../../plan/unit.js';
import { chooseWrapped } from '../../plan/wrapping.js';
import { hasOwnInit, wrapEntrypoint } from './command.js';
import { COPY, DECLARE, type Delivery, GRAVEYARD, planDelivery, replacesInit, SETUP, TOOLS } from './delivery.js';
import { holdsTerm, readFacts, takesOverRestarts } from './facts.js';
import { type Circumstances, isCalledJob, type Member, readMembers } from './member.js';
import { compact, COMPLETED, hasVariable, literal, type ServiceModel } from './model.js';
import { gateOf, Order } from './order.js';
import { readHealthcheck } from './readiness.js';
import type { Request } from './request.js';
import { restartOnFailureOnly, restartPolicy } from './restarts.js';

const LEAST_MEMORY_MIB = 64;
/** It never changes, or compose would replace the containers that run. The set-up service begins each run under it. */
export const RUN_ID = 'compose';

export interface Override {
  services: Record<string, object>;
  volumes?: Record<string, object> | undefined;
}

export interface Plan {
  override: Override;
  group: Group<Member>;
  wrapped: Member[];
  order: Order;
}

interface Context extends Omit<Plan, 'override'> {
  request: Request;
  circumstances: Circumstances;
}

export function planOverride(request: Request, circumstances: Circumstances): Plan {
  request.all.find(({ name }) => isOwnService(name))?.refuse('this is what inject printed: leave that file out');
  const members = readMembers(request, circumstances);
  for (const { service, given } of members) for (const problem of given.problems) refuseOption(service, problem);
  const group = { units: members, releaseOn: request.releaseOn };
  const order = new Order(members, request, circumstances, (member) => mayWrap(member, request, circumstances));
  const gated = [...order.gated.keys()];
  const holding = members.filter((member) => holdsTerm(member, request));
  const served = holding.length > 0 ? request.keystones : [];
  const names = chooseWrapped(
    group,
    [...gated, ...holding, ...served, ...members.filter(callsEpitaph)].map(({ name }) => name),
  );
  const wrapped = members.filter(({ name }) => names.has(name));
  const context = { group, wrapped, order, request, circumstances };
  checkPlan(context);

  const runId = isCalledJob(request, circumstances) ? RUN_ID : undefined;
  const facts = wrapped.map((member) => [member.name, readFacts(member, { ...context, gated, runId })] as const);
  const wrappers = planWrappers(group, new Map(facts), ({ service }, problem) => refuseOption(service, problem));
  const delivery = wrapped.length > 0 ? planDelivery(wrapped, members, request, circumstances, runId) : undefined;
  const keys = new Map(delivery && wrappers.map((wrapper) => [wrapper.unit, wrapService(wrapper, delivery, context)]));
  const own = delivery && ownServices(wrappers, delivery, context);
  const services = members.flatMap((member) => {
    const init = gainsInit(member, context) ? { init: true } : undefined;
    const all = compact({ ...(keys.get(member) ?? init), depends_on: order.added.get(member.name) });
    return all ? [[member.name, all] as const] : [];
  });
  return {
    ...context,
    override: { services: { ...own, ...Object.fromEntries(services) }, volumes: delivery?.volumes },
  };
}

export function isOwnService(name: string): boolean {
  return [SETUP, COPY, DECLARE].includes(name) || name.startsWith(gateOf(''));
}

function refuseOption(service: Member['service'], { option, message }: { option: OptionName; message: string }): never {
  const isKey = service.extension.options.has(option);
  return service.refuse(isKey ? message.replace(variableOf(option), `x-epitaph: ${option}`) : message);
}

/** Whether the service itself runs the executable that wrapped services have, as a healthcheck may. */
function callsEpitaph({ service: { resolved } }: Member): boolean {
  return JSON.stringify({ ...resolved, volumes: undefined }).includes(`${TOOLS.path}/epitaph`);
}

/** Whether a wrapper that would only make the start quicker or surer does no harm. */
function mayWrap(member: Member, request: Request, circumstances: Circumstances): boolean {
  const { own, isSaved, existing } = circumstances;
  const hasExecutable = own !== undefined || request.image !== undefined || request.settings.executable.length > 0;
  const goesStale = isSaved && member.service.resolved.build && !replacesInit(member, request, circumstances);
  return hasExecutable && !goesStale && !existing.unwrapped.has(member.name) && !hasOwnInit(member);
}

/** As PID 1, a command that has no handler would ignore Ctrl-C, and the stop at the end of a job would wait for KILL. */
function gainsInit(member: Member, { request, circumstances }: Context): boolean {
  const isOpen = member.service.resolved.init === undefined && !circumstances.existing.initless.has(member.name);
  return isCalledJob(request, circumstances) && isOpen && member.image !== undefined && !hasOwnInit(member);
}

function checkPlan({ group, wrapped, order, request, circumstances }: Context): void {
  const { warn, images, isSaved, isFollowed } = circumstances;
  for (const member of group.units) {
    const { name, service, role } = member;
    const { written, resolved } = service;
    for (const { message } of unknownVariables(service.env)) warn(message, name);
    const image = images.get(name);
    const needsImage = wrapped.includes(member) || request.sidecars.includes(service);
    if (isSaved && needsImage && typeof image === 'string')
      warn(`the image's STOPSIGNAL and HEALTHCHECK are unknown, since ${image}`, name);
    if (
      (role !== undefined || wrapped.includes(member)) &&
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
        'a keystone with no `restart: unless-stopped` is taken for a job, so restarting it ends the others: for a stack give --release-on never',
        name,
      );
    if (role !== 'keystone' && role !== undefined && order.comesAfterKeystones(name)) {
      service.refuse(
        `it starts when the keystones have ended, so it would be released before it ran: make it a keystone too, or give --skip ${name}`,
      );
    }
    if (wrapped.includes(member)) checkWrapped(member, group, circumstances);
  }
  if (isFollowed || request.releaseOn === 'never') return;
  for (const keystone of request.keystones) {
    if (restartPolicy(keystone).isLimited)
      warn(
        "no wrapper can count Docker's retries, so if all fail, the helpers stay and `up` does not return: use `epitaph compose`",
        keystone.name,
      );
    if (isSaved && wrapped.some(({ service }) => !service.isAlwaysWith(keystone)))
      warn(
        'the helpers leave when all keystones have ended, so `up` returns only with the profile of this one',
        keystone.name,
      );
  }
}

function checkWrapped(member: Member, group: Group, { warn }: Circumstances): void {
  const { name, service, given } = member;
  const { resolved } = service;
  if (!isName(name)) {
    service.refuse(
      'a wrapper needs a name of up to 63 characters that starts with a letter or digit: rename it, or give it `x-epitaph: {role: skip}`',
    );
  }
  if (hasOwnInit(member)) warn('the command may have to be PID 1, as the wrapper now is: if so, give --skip', name);
  const mebibytes = Number(resolved.mem_limit ?? resolved.deploy?.resources?.limits?.memory) / 2 ** 20;
  if (mebibytes > 0 && mebibytes < LEAST_MEMORY_MIB)
    warn('the memory limit is low, and the wrapper counts against it: add 32 MiB', name);
  if (resolved.pre_stop?.length && isReleased(member, group))
    warn(
      'pre_stop runs only when compose stops the service, and not when its wrapper does: use `x-epitaph: {pre-stop: ...}` in its place',
      name,
    );
  const waits = given.settings['birth-deps'].some((one) => one.kind !== 'peer' || one.condition !== 'succeeded');
  if (resolved.post_start?.length && waits)
    warn('post_start runs while the wrapper still waits for its birth-deps: use depends_on in their place', name);
}

/** The keys that put a service under its wrapper. */
function wrapService(wrapper: PlannedWrapper<Member>, delivery: Delivery, context: Context): object {
  const { group, request, circumstances } = context;
  const { unit: member, policy } = wrapper;
  const { service } = member;
  // Docker's clock runs during a hold, and the command must still get all of its own time.
  const hold = policy.hold.length > 0 && policy.holdTimeout !== 'never' ? policy.holdTimeout : undefined;
  const hasFixedTimes = !hasVariable([service.written.stop_grace_period, member.variables[variableOf('hold-timeout')]]);
  return {
    ...(replacesInit(member, request, circumstances)
      ? { init: true }
      : wrapEntrypoint(member, request.settings.commands.get(member.name), delivery.executable, circumstances)),
    volumes: delivery.mounts,
    environment: variablesOf(wrapper, circumstances),
    ...(takesOverRestarts(member, group) && restartOnFailureOnly(service)),
    stop_grace_period: hold && hasFixedTimes ? spellDuration(hold + service.gracePeriod) : undefined,
  };
}

/** Options go in variables, since Docker gives its init no flags. */
function variablesOf(
  { unit: member, derived }: PlannedWrapper<Member>,
  { isSaved }: Circumstances,
): ServiceModel['environment'] {
  const { name, service, isSet } = member;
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
    ...(derived.ready && readHealthcheck(member, isSaved)?.probe?.environment),
    ...member.variables,
  };
}

/** The set-up and the gates, with the edges by which every wrapper comes after the set-up. */
function ownServices(
  wrappers: readonly PlannedWrapper<Member>[],
  delivery: Delivery,
  context: Context,
): Override['services'] {
  const { order, wrapped, request, circumstances } = context;
  const beforeWork = order.neededBy(...request.keystones.map(({ name }) => name));
  const mayBeLate = ({ unit, policy }: PlannedWrapper<Member>): boolean =>
    unit.role === 'unlisted' && !policy.isHelper && !beforeWork.has(unit.name);
  const late = circumstances.isSaved ? wrappers.filter(mayBeLate).map(({ unit }) => unit) : [];
  for (const { name } of late) order.add(name, DECLARE, { condition: COMPLETED });
  for (const member of wrapped.filter((one) => !late.includes(one))) {
    // Compose takes half a second over each edge that it waits on, so only the first services get this one.
    const needed = order.neededBy(member.name);
    const follows = wrapped.some(
      (other) => other !== member && needed.has(other.name) && !other.service.resolved.profiles?.length,
    );
    if (!follows) order.add(member.name, SETUP, { condition: COMPLETED });
  }
  const profiles = profilesOf(wrapped);
  const first = Object.entries(delivery.services).map(([name, keys]) => [name, { ...keys, profiles }] as const);
  const gates = wrappers.flatMap((wrapper) => {
    const waiters = order.gated.get(wrapper.unit);
    if (!waiters) return [];
    const { name, service } = wrapper.unit;
    const entrypoint = [literal(delivery.executable), 'wait', name, ...gateFlags(wrapper, waiters, context)];
    const keys = {
      entrypoint,
      profiles: service.written.profiles ?? profilesOf(waiters),
      depends_on: order.added.get(gateOf(name)),
    };
    return [[gateOf(name), { ...delivery.ownKeys, ...keys }] as const];
  });
  const declare = {
    ...delivery.ownKeys,
    entrypoint: [literal(delivery.executable), 'install', `--graveyard=${GRAVEYARD.path}`, '--declare-run'],
    profiles: profilesOf(late),
    depends_on: { [SETUP]: { condition: COMPLETED } },
  };
  return Object.fromEntries([...first, ...gates, ...(late.length > 0 ? [[DECLARE, declare] as const] : [])]);
}

function gateFlags(
  { unit: sidecar, derived }: PlannedWrapper<Member>,
  waiters: readonly Member[],
  { circumstances }: Context,
): string[] {
  const { service, given } = sidecar;
  const allowance = Math.max(readHealthcheck(sidecar, circumstances.isSaved)?.allowanceMs ?? 0, DEFAULT_WAIT_MS);
  // The most patient of those that set a timeout decides.
  const [timeout = spellDuration(allowance)] = waiters
    .toSorted((a, b) => patienceOf(b) - patienceOf(a))
    .flatMap((waiter) => waiter.variables[variableOf('birth-timeout')] ?? []);
  const runId = service.extension.options.get('run-id') ?? derived['run-id'] ?? given.settings['run-id'];
  if (circumstances.isSaved && runId !== undefined && !service.extension.options.has('run-id'))
    service.refuse(
      'the service that waits for it cannot see its EPITAPH_RUN_ID: write that as run-id in its x-epitaph',
    );
  const flags = [`--graveyard=${GRAVEYARD.path}`, `--timeout=${timeout}`];
  return runId === undefined ? flags : [...flags, `--run-id=${runId}`];
}

function patienceOf({ given: { settings } }: Member): number {
  return settings['birth-timeout'] === 'never' ? Number.MAX_VALUE : settings['birth-timeout'];
}

/** A service of ours is on whenever one of those that need it is, and only then: `up --wait` fails over one that nobody awaits. */
function profilesOf(members: readonly Member[]): string[] | undefined {
  const lists = members.map(({ service }) => service.written.profiles ?? []);
  return lists.some((list) => list.length === 0) ? undefined : [...new Set(lists.flat())];
}
