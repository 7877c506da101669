import { type Config, loadConfig } from '../../config/config.js';
import { awaitsEnd, peerNames } from '../../config/dependencies.js';
import { type OptionName, variableOf } from '../../config/options.js';
import { unknownVariables } from '../../config/settings.js';
import type { Image } from './images.js';
import { hasVariable, literal, plain, type ServiceModel } from './model.js';
import { deriveReady, readyAllowanceMs } from './readiness.js';
import type { Request } from './request.js';
import { type ReleaseOn, restartOnFailureOnly, restartPolicy } from './restarts.js';
import type { Service, Warn } from './service.js';
import { gracePeriodOf, gracePeriodWithHold, holdMs, lingerOf, seconds, stopSignalOf } from './stopping.js';

const DEFAULT_BIRTH_MS = 30_000;

/** What the options of each wrapper are derived from. */
export interface ProjectFacts {
  request: Request;
  releaseOn: ReleaseOn;
  imageOf: (service: Service) => Image | undefined;
  warn: Warn;
}

/** The options of one service's wrapper, and the keys of the service that have to change with them. */
export class PlannedWrapper {
  readonly environment: Record<string, string> = {};
  readonly keys: Pick<ServiceModel, 'restart' | 'deploy' | 'stop_grace_period'> = {};
  readonly config: Config;
  private readonly derived: Record<string, string> = {};

  constructor(
    readonly service: Service,
    private readonly facts: ProjectFacts,
  ) {
    this.deriveRole();
    for (const [option, text] of service.extension.options) this.environment[variableOf(option)] = text;
    if (service.steps.length > 0) this.environment[variableOf('birth-deps')] = service.otherBirthDeps;
    this.deriveStart();
    this.deriveRestarts();
    this.deriveStop();
    this.config = this.load();
    for (const { option, message } of this.config.problems) {
      const isKey = service.extension.options.has(option);
      service.refuse(isKey ? message.replace(variableOf(option), `x-epitaph: ${option}`) : message);
    }
    for (const { message } of unknownVariables(service.env)) facts.warn(`${service.name}: ${message}`);
  }

  /** Sets an option, unless the user has. `text` may hold variables. */
  private derive(option: OptionName, text: string | undefined): void {
    if (!text || this.service.sets(option)) return;
    this.environment[variableOf(option)] = text;
    if (!hasVariable(text)) this.derived[variableOf(option)] = plain(text);
  }

  private load(): Config {
    return loadConfig({}, { ...this.service.env, ...this.derived });
  }

  private deriveRole(): void {
    const { request, releaseOn } = this.facts;
    const names = (services: Service[]): string => services.map(({ name }) => name).join(',');
    this.derive('name', this.service.name);
    // Any service may be scaled, or get a second container from `compose run`.
    this.derive('replicas', 'yes');
    this.derive('keystones', names(request.keystones));
    this.derive('sidecars', names(request.sidecars));
    if (request.keystones.length > 0 && releaseOn !== 'exit') this.derive('release-on', releaseOn);
    if (request.keystones.includes(this.service)) this.derive('preset', literal(request.settings.preset.join(',')));
  }

  private deriveStart(): void {
    const { service } = this;
    const { request, imageOf, warn } = this.facts;
    const ready = service.sets('ready') ? undefined : deriveReady(service, imageOf(service), warn);
    this.derive('ready', ready?.probe);
    Object.assign(this.environment, ready?.environment);

    const { birth } = this.load().policy;
    const allowance = request.wrapped
      .filter(({ name }) => peerNames(birth).includes(name))
      .reduce((sum, peer) => sum + readyAllowanceMs(peer, imageOf(peer)), 0);
    // A timeout that is set no longer pauses for a migration.
    const implied = allowance > DEFAULT_BIRTH_MS && !birth.some(awaitsEnd) ? seconds(allowance) : undefined;
    this.derive('birth-timeout', request.settings['birth-timeout'][0] ?? implied);
  }

  private deriveRestarts(): void {
    const { service } = this;
    const { policy, settings } = this.load();
    const isHelper = policy.role === 'sidecar' || policy.role === 'unlisted';
    const isInJob = isHelper && settings['release-on'] !== 'never';
    let { when } = restartPolicy(service);
    if (when === 'always' && (isInJob || settings['death-deps'].length > 0)) {
      when = 'on-failure';
      Object.assign(this.keys, restartOnFailureOnly(service));
      // Docker no longer restarts a worker that exits 0 by itself, so the wrapper does. That would hide the end from a
      // peer that is to fail over it.
      if (!service.sets('restart') && !this.isVital()) {
        this.derive('restart', 'always');
        this.derive('max-restarts', 'unlimited');
      }
    }
    // In a stack, `compose restart` brings back a sidecar that has no policy, so its peers had better wait on.
    const isRestartedByHand = when === 'no' && policy.role === 'sidecar' && !isInJob;
    // Written as codes, it also keeps the helpers for the retry.
    const isRetried = when === 'on-failure' && policy.role === 'keystone';
    if (!isRestartedByHand) this.derive('platform-restart', isRetried ? '1-255' : when);
  }

  private isVital(): boolean {
    return this.facts.request.wrapped.some(({ env }) =>
      peerNames(loadConfig({}, env).policy.vital).includes(this.service.name),
    );
  }

  private deriveStop(): void {
    const { service } = this;
    const { request, releaseOn, imageOf } = this.facts;
    if (!service.sets('stop-signal')) this.derive('stop-signal', stopSignalOf(service, imageOf(service)));
    this.derive('grace-period', gracePeriodOf(service));
    // A `compose run` that found the last one's sidecars still stopping would not start them again.
    if (request.keystones.includes(service) && releaseOn !== 'never') this.derive('linger', lingerOf(request));
    if (request.sidecars.includes(service)) {
      const [asked] = request.settings['hold-timeout'];
      const implied = holdMs(service, request);
      // Compose stops a sidecar last anyway, by depends_on. In a stack, a hold would only slow down `compose restart db`.
      const isWanted = releaseOn !== 'never' || service.sets('on-term') || service.sets('hold-timeout');
      const hold = asked ?? (isWanted && implied !== undefined ? seconds(implied) : undefined);
      this.derive('hold-timeout', hold);
      if (!hold && !service.sets('hold-timeout')) this.derive('on-term', 'forward');
    }
    const { hold, holdTimeout } = this.load().policy;
    if (hold.length === 0 || holdTimeout === 'never' || hasVariable(this.environment[variableOf('hold-timeout')]))
      return;
    this.keys.stop_grace_period = gracePeriodWithHold(service, holdTimeout);
  }
}
