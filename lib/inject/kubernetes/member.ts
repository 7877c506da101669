import type { Flags } from '../../config/arguments.js';
import type { Environment } from '../../config/environment.js';
import type { OptionName } from '../../config/options.js';
import type { Policy } from '../../config/policy.js';
import { splitList } from '../../config/values.js';
import type { Field } from './field.js';
import { type Request, ROLE_OPTIONS } from './request.js';
import { readVariables, type Variable, variableFor } from './variables.js';
import type { Container } from './workloads.js';
import { wrapperConfig } from './wrapper-config.js';

/** A container that is to run under a wrapper, with what the user has said of that wrapper. */
export interface Member extends Container {
  variables: ReadonlyMap<string, Variable>;
  env: Environment;
  /** The roles, and the options from its annotations. */
  givenFlags: Flags;
  /** What those and its `env` amount to, before anything is derived. */
  given: Policy;
  /** The annotation or variable by which the user set an option. */
  sourceOf(option: OptionName): Field | undefined;
}

export function readMember(container: Container, request: Request): Member {
  const variables = readVariables(container.value);
  const known = [...variables.values()].map(({ name, text }) => [name, text] as const);
  const env: Environment = { ...Object.fromEntries(known), KUBERNETES_SERVICE_HOST: 'any' };
  const givenFlags: Flags = { name: [container.name], keystones: request.keystones, sidecars: request.sidecars };
  refuseOwnRoles(givenFlags, variables);

  const annotations = request.containerOptions.filter((annotation) => annotation.container === container.name);
  for (const { option, items } of annotations) if (option !== 'command' && items.length > 0) givenFlags[option] = items;
  const sourceOf = (option: OptionName): Field | undefined =>
    (annotations.find((annotation) => annotation.option === option) ?? variableFor(option, variables))?.where;

  const graveyard = givenFlags.graveyard?.[0] ?? variableFor('graveyard', variables)?.text;
  if ((givenFlags.graveyard ?? variableFor('graveyard', variables)) && !graveyard?.trim().startsWith('/')) {
    sourceOf('graveyard')?.refuse('the graveyard is mounted there: give it an absolute path as its value');
  }
  return { ...container, variables, env, givenFlags, given: wrapperConfig(givenFlags, env).policy, sourceOf };
}

function refuseOwnRoles(flags: Flags, variables: ReadonlyMap<string, Variable>): void {
  for (const option of ROLE_OPTIONS) {
    const own = variableFor(option, variables);
    if (own && splitList(own.text ?? '?').join() !== flags[option]?.join()) {
      own.where.refuse(`${own.name} disagrees with the --${option} that inject sets: remove the variable`);
    }
  }
}
