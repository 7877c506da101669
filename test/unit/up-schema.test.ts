import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import t from 'tap';
import { parse } from 'yaml';
import { upSchema } from '../../scripts/schema/up-schema.js';
import { root } from '../fixtures/pod.js';

const read = (path) => readFileSync(join(root, path), 'utf8');
const schema = JSON.parse(read('schema/up.schema.json'));
const validate = new Ajv({ strict: true }).compile(schema);

t.strictSame(schema, upSchema(), 'the schema is current: if not, run npm run schema');

for (const name of readdirSync(join(root, 'examples/up'))) {
  t.ok(validate(parse(read(`examples/up/${name}`), { merge: true })), name, { errors: validate.errors });
}

for (const process of [{}, { command: [] }, { command: 'a', birth_deps: 'b' }, { command: 'a', restart: 'often' }]) {
  t.notOk(validate({ processes: { a: process } }), `refuses ${JSON.stringify(process)}`);
}
t.notOk(validate({ sidecars: ['a'], processes: { a: { command: 'a' } } }), 'refuses sidecars alone');
