// Finds the code that a comment `// rule: NAME` marks in lib/, and builds the machine with that code replaced.
import { readdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

// `import` would first spend a second on scanning all of TypeScript for its exports.
const ts = createRequire(import.meta.url)('typescript');
const lib = fileURLToPath(new URL('../../../lib', import.meta.url));

/** `at` is where the code after the comment begins. */
export const MARKERS = readdirSync(lib, { recursive: true })
  .filter((file) => file.endsWith('.ts'))
  .flatMap((file) => {
    const path = join(lib, file);
    const text = readFileSync(path, 'utf8');
    const comments = [...text.matchAll(/\/\/ rule: (.+)(?=(\s+(?:\/\/.*\s+)*))/g)];
    return comments.map(({ 0: { length }, 1: rule, 2: gap, index }) => ({
      rule,
      path,
      text,
      at: index + length + gap.length,
    }));
  });

/** The expression that a rule's comment marks. Throws unless lib/ has that comment exactly once. */
export function find(rule) {
  const markers = MARKERS.filter((marker) => marker.rule === rule);
  if (markers.length !== 1) throw new Error(`lib/ has "// rule: ${rule}" ${markers.length} times, not once`);
  const [{ path, text, at }] = markers;
  const largestAt = (parent) =>
    ts.forEachChild(parent, (node) =>
      node.getStart() === at ? node : node.pos < at && at < node.end && largestAt(node),
    );
  const marked = largestAt(ts.createSourceFile(path, text, ts.ScriptTarget.Latest, true));
  const node = marked && expressionOf(marked);
  if (!node) throw new Error(`"// rule: ${rule}" in ${path} is not followed by code with a value`);
  const parameters = ts.findAncestor(node, ts.isFunctionLike)?.parameters.map(({ name }) => name.getText());
  return { path, text, start: node.getStart(), end: node.end, code: node.getText(), parameters };
}

/**
 * Before a statement or a property, a comment marks its value: the condition of an `if`, the list of a `for`, or the
 * value of a `const` or `return`. Of a `? :` it marks the condition. Inside an expression, it marks one operand.
 */
function expressionOf(node) {
  if (ts.isExpression(node)) return firstOperandOf(node);
  const holder = ts.isVariableStatement(node) ? node.declarationList.declarations[0] : node;
  const value = holder.expression ?? holder.initializer;
  return value && ts.isConditionalExpression(value) ? value.condition : value;
}

function firstOperandOf(node) {
  const isChain = ts.isBinaryExpression(node) && ['&&', '||', '??'].includes(node.operatorToken.getText());
  return isChain ? firstOperandOf(node.left) : node;
}

/** What machine.ts exports, with the rule's expression replaced. `edit` is new code, or a function that returns it. */
export async function mutate(rule, edit) {
  const { path, text, start, end, code } = find(rule);
  const contents = `${text.slice(0, start)}(${typeof edit === 'function' ? edit(code, find) : edit})${text.slice(end)}`;
  let isApplied = false;
  const patch = ({ path: loaded }) => {
    if (loaded !== path) return undefined;
    isApplied = true;
    return { contents, loader: 'ts' };
  };
  const { outputFiles } = await build({
    entryPoints: [fileURLToPath(new URL('machine.ts', import.meta.url))],
    bundle: true,
    format: 'esm',
    platform: 'node',
    write: false,
    logLevel: 'error',
    plugins: [{ name: 'mutation', setup: (plugin) => plugin.onLoad({ filter: /\.ts$/ }, patch) }],
  });
  if (!isApplied) throw new Error(`${path} is no part of the machine`);
  return import(`data:text/javascript;base64,${Buffer.from(outputFiles[0].contents).toString('base64')}`);
}
