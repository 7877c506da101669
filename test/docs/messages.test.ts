import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { nodesOf } from '../support/manual.js';
import { root } from '../support/pod.js';

/** The source builds these from parts. */
const BUILT = { 'it is started': 'it is ${peer.state}', 'the supervisor was killed': 'was killed, most likely' };

/** These are the system's own codes. */
const isCode = (text) => /^E[A-Z_]+$/.test(text);

t.test('each message that the troubleshooting page explains is one that epitaph prints', async (t) => {
  const source = ['lib', 'init']
    .flatMap((folder) => readdirSync(join(root, folder), { recursive: true, withFileTypes: true }))
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(join(entry.parentPath, entry.name), 'utf8'))
    .join('\n')
    // A comment may still use the words of a message that has changed.
    .replace(/^\s*(\/\/|\/?\*).*/gm, '');
  const rows = (await nodesOf(join(root, 'docs/troubleshooting.md'))).filter(({ type }) => type === 'tableRow');
  const messages = rows.flatMap(({ children }) => children[0].children.filter(({ type }) => type === 'inlineCode'));
  t.ok(messages.length > 30);
  t.strictSame(
    messages.map(({ value }) => value).filter((text) => !isCode(text) && !source.includes(BUILT[text] ?? text)),
    [],
  );
});
