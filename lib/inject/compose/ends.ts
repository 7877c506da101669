// A wrapper cannot tell this migration's end from yesterday's, so an end that came before it does not count. Compose
// knows which containers it has just started. So compose waits for NAME:succeeded, and the wrapper does not.
import { awaitsEnd } from '../../config/dependencies.js';
import { restartPolicy } from './restarts.js';
import type { Service } from './service.js';
import type { PlannedWrapper, ProjectFacts } from './wrap-options.js';

/** Refuses a wait for an end that would be missed, that would never come, or that would only look like a success. */
export function checkAwaitedEnds(wrappers: readonly PlannedWrapper[], { request }: ProjectFacts): void {
  for (const { service, config } of wrappers) {
    for (const step of request.all.filter(({ name }) => service.steps.includes(name))) {
      const wrapper = wrappers.find((one) => one.service === step);
      const problem = problemOfStep(step, service, wrapper);
      if (problem) service.refuse(`birth-deps: compose is to wait for ${step.name}:succeeded, but ${problem}`);
    }
    // All the history of a declared run counts.
    if (service.sets('run-id') || service.extension.options.has('run-id')) continue;
    const end = config.policy.birth.find((dependency) => dependency.kind === 'peer' && awaitsEnd(dependency));
    if (end?.kind !== 'peer') continue;
    const fix =
      end.condition === 'succeeded'
        ? `write ${end.label} in x-epitaph, with no variable in it`
        : `wait for ${end.name}:succeeded, which compose can see, or give every service a run-id that is new each time`;
    service.refuse(`birth-deps: its wrapper would miss ${end.label} if that came before its own start: ${fix}`);
  }
}

function problemOfStep(step: Service, waiter: Service, wrapper: PlannedWrapper | undefined): string | undefined {
  const { name, resolved } = step;
  if (!waiter.isAlwaysWith(step)) return `the profile of ${name} may be off: give it those of ${waiter.name}, or none`;
  if (Number(resolved.deploy?.replicas ?? resolved.scale ?? 1) !== 1)
    return `it can follow only one container: give ${name} one replica`;
  if (restartPolicy(step).when === 'always' || wrapper?.config.settings.restart === 'always')
    return `${name} is always restarted: give it restart: on-failure, or none`;
  if (!wrapper) return undefined;
  const { policy, settings } = wrapper.config;
  if (policy.role === 'sidecar') return `${name} is a sidecar, which runs until it is stopped: take that role away`;
  const excuse =
    settings['death-deps'].length > 0 ? 'death-deps' : ['always', 'terminated'].includes(settings.forgive) && 'forgive';
  return excuse ? `${name} can exit 0 with its work undone: remove its ${excuse}` : undefined;
}
