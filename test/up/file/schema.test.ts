import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import t from 'tap';
import { parse } from 'yaml';
import { FILE_KEYS, PROCESS_KEYS, PROCESS_OPTIONS } from '../../../lib/up/file/keys.js';
import { upSchema } from '../../../tools/docs/up-schema.js';
import { root } from '../../support/pod.js';
import { planOf } from '../../support/up-plan.js';

const read = (path) => readFileSync(join(root, path), 'utf8');
const schema = JSON.parse(read('schema/up.schema.json'));
const validate = new Ajv({ strict: true }).compile(schema);

t.strictSame(schema, upSchema(), 'the schema is current: if not, run npm run schema');

for (const name of readdirSync(join(root, 'examples/up'), { recursive: true }).filter((it) => it.endsWith('.yaml'))) {
  t.ok(validate(parse(read(`examples/up/${name}`), { merge: true })), name, { errors: validate.errors });
}

for (const process of [{}, { command: [] }, { command: 'a', birth_deps: 'b' }, { command: 'a', restart: 'often' }]) {
  t.notOk(validate({ processes: { a: process } }), `refuses ${JSON.stringify(process)}`);
}
t.notOk(validate({ sidecars: ['a'], processes: { a: { command: 'a' } } }), 'refuses sidecars alone');

t.test('the schema and the reader agree', async (t) => {
  const { properties } = schema;
  t.strictSame(Object.keys(properties).sort(), FILE_KEYS.toSorted());
  const processKeys = Object.keys(properties.processes.additionalProperties.properties);
  t.strictSame(processKeys.sort(), [...PROCESS_KEYS, ...PROCESS_OPTIONS].sort());

  const shared = {
    env: [{ A: 1, B: null }, ['A=1']],
    'env-file': [['/dev/null'], { path: 'a' }],
    output: ['raw', 'plain'],
  };
  const goodAndBad = {
    file: { ...shared, setup: ['a', { a: 1 }], 'stop-when': ['any', 'first'], expand: [true, 'always'] },
    process: { ...shared, user: ['1:1', [1]], stdin: ['inherit', true], restart: ['${R:-always}', 'often'] },
  };
  for (const [level, keys] of Object.entries(goodAndBad)) {
    for (const [key, values] of Object.entries(keys)) {
      const verdicts = [];
      for (const value of values) {
        const a = { command: 'a', ...(level === 'process' && { [key]: value }) };
        const file = { expand: true, processes: { a }, ...(level === 'file' && { [key]: value }) };
        verdicts.push(validate(file), await planOf(JSON.stringify(file)).then(Boolean, () => false));
      }
      t.strictSame(verdicts, [true, true, false, false], `${key} of a ${level}`);
    }
  }
});
