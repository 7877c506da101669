import { type Option, type OptionName, OPTIONS, variableOf } from '../../config/options.js';
import { type Field, nameOf } from './field.js';

const REFERENCE = /\$(?:\$|\(([^)]*)\))/g;
/** Forty variables that each name the last one twice would fill any memory. */
const MAX_EXPANDED_LENGTH = 2 ** 20;

type LookUp = (name: string) => string | undefined;

export interface Variable {
  name: string;
  /** Undefined where only the cluster knows it. */
  text: string | undefined;
  where: Field;
}

/** A container's `env`, as its process will get it. */
export function readVariables(container: Field): Map<string, Variable> {
  const variables = new Map<string, Variable>();
  const lookUp = bounded((name) => variables.get(name)?.text);
  for (const where of container.get('env').items()) {
    let known = where.get('valueFrom').isEmpty;
    const text = expand(where.get('value').optionalText() ?? '', (name) => {
      const earlier = lookUp(name);
      known &&= earlier !== undefined;
      return earlier;
    });
    variables.set(nameOf(where), { name: nameOf(where), text: known ? text : undefined, where });
  }
  return variables;
}

/** In a probe, the kubelet expands each variable to its `value` as written, which is nothing if it has a `valueFrom`. */
export function expandInProbe(words: readonly string[], container: Field): string[] {
  const variables = container.get('env').items();
  const values = new Map(variables.map((variable) => [nameOf(variable), variable.get('value').optionalText() ?? '']));
  const lookUp = bounded((name) => values.get(name));
  return words.map((word) => expand(word, lookUp));
}

/** The variable by which a container sets a wrap option for itself. */
export function variableFor(option: OptionName, variables: ReadonlyMap<string, Variable>): Variable | undefined {
  const { kubexit }: Option = OPTIONS[option];
  return [variableOf(option), ...(kubexit ? [variableOf(option, 'KUBEXIT')] : [])]
    .map((name) => variables.get(name))
    .find((variable) => variable && variable.text?.trim() !== '');
}

/** As the kubelet does: `$(NAME)` is replaced if it is known and kept if not, and `$$` is `$`. */
export function expand(text: string, lookUp: LookUp): string {
  return text.replace(REFERENCE, (reference, name?: string) =>
    name === undefined ? '$' : (lookUp(name) ?? reference),
  );
}

/** What the kubelet expands to exactly this text. */
export function escapeReferences(text: string): string {
  return text.replaceAll('$', () => '$$');
}

/** Knows no more names once it has given too much text. */
function bounded(lookUp: LookUp): LookUp {
  let length = 0;
  return (name) => {
    const text = lookUp(name);
    length += text?.length ?? 0;
    return length <= MAX_EXPANDED_LENGTH ? text : undefined;
  };
}
