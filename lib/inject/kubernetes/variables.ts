import { type Option, type OptionName, OPTIONS, variableOf } from '../../config/options.js';
import { type Field, nameOf } from './field.js';

const REFERENCE = /\$(?:\$|\(([^)]*)\))/g;

export interface Variable {
  name: string;
  /** Undefined where only the cluster knows it. */
  text: string | undefined;
  where: Field;
}

/** A container's `env`, as its process will get it. */
export function readVariables(container: Field): Map<string, Variable> {
  const variables = new Map<string, Variable>();
  for (const where of container.get('env').items()) {
    let known = where.get('valueFrom').isEmpty;
    const text = expand(where.get('value').optionalText() ?? '', (name) => {
      const earlier = variables.get(name)?.text;
      known &&= earlier !== undefined;
      return earlier;
    });
    variables.set(nameOf(where), { name: nameOf(where), text: known ? text : undefined, where });
  }
  return variables;
}

/** The variable by which a container sets a wrap option for itself. */
export function variableFor(option: OptionName, variables: ReadonlyMap<string, Variable>): Variable | undefined {
  const { kubexit }: Option = OPTIONS[option];
  return [variableOf(option), ...(kubexit ? [variableOf(option, 'KUBEXIT')] : [])]
    .map((name) => variables.get(name))
    .find((variable) => variable && variable.text?.trim() !== '');
}

/** As the kubelet does: `$(NAME)` is replaced if it is known and kept if not, and `$$` is `$`. */
export function expand(text: string, lookUp: (name: string) => string | undefined): string {
  return text.replace(REFERENCE, (reference, name?: string) =>
    name === undefined ? '$' : (lookUp(name) ?? reference),
  );
}

/** What the kubelet expands to exactly this text. */
export function escapeReferences(text: string): string {
  return text.replaceAll('$', () => '$$');
}
