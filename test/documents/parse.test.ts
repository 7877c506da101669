import { deepStrictEqual } from 'node:assert';
import fc from 'fast-check';
import t from 'tap';
import { stringify } from 'yaml';
import { Bare, toJson } from '../../lib/documents/data.js';
import { parseDocuments } from '../../lib/documents/parse.js';
import { readsAs, rewriteDocument } from '../../lib/documents/rewrite.js';
import { placeOf } from '../../lib/documents/source.js';
import { parseYaml } from '../../lib/documents/yaml.js';
import { printable } from '../../lib/log/text.js';

const sourceOf = (text) => ({ name: 'in', text, bom: '' });
const documentsOf = (text) => [...parseDocuments(sourceOf(text))];
const rootOf = (text) => documentsOf(text)[0].root;
const withKey = (text) => rewriteDocument(documentsOf(text)[0], [{ op: 'set', path: ['new'], value: ['x'] }]);

const SAMPLES = [
  'a:\n- 1\n# one\n- &x\n  b: [1, 2,\n    3, # three\n    4,]\n\n  # in\n-\n- |\n  text\n- - 1\n  - 2\n- *x # last\nz: 1\n',
  '{"items":[{"a":[1,2.0,3]},[[],[1,[2,3]],{}],"x",null]}\n{"items":[1,2]}\n',
  '- [a: 1, ? b, &c c, !!str 4, *c, "d": e]\n- <<: [{a: 1}, {b: 2}]\n---\n- 1\n- 2\n...\n---\n[1, 2]\n',
  '%TAG !e! tag:example.com,2000:\n---\n- !e!one 1\n- !!pairs [a: 1, a: 2]\n',
];

t.test('damaged text is read, or refused with its line', async (t) => {
  const styles = [JSON.stringify, stringify, (value) => stringify(value, { collectionStyle: 'flow', lineWidth: 20 })];
  const generated = fc.tuple(fc.array(fc.jsonValue({ maxDepth: 3 })), fc.constantFrom(...styles));
  const texts = fc.oneof(
    fc.constantFrom(...SAMPLES),
    generated.map(([items, style]) => style({ items })),
  );
  const damage = fc.tuple(
    fc.nat(),
    fc.nat(1),
    fc.constantFrom('', ',', '-', '- ', ' ', '\n', '#', ']', '[', '}', '"', ':', '\t'),
  );
  const counts = { sound: 0, refused: 0 };
  const property = fc.property(texts, fc.array(damage, { maxLength: 2 }), (clean, slips) => {
    const text = slips.reduce((text, [at, cut, put]) => {
      const offset = at % text.length;
      return text.slice(0, offset) + put + text.slice(offset + cut);
    }, clean);
    try {
      documentsOf(text);
      counts.sound++;
    } catch (error) {
      if (!/^in:\d+: /.test(error.message)) throw error;
      counts.refused++;
    }
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
  t.ok(counts.sound > 100 && counts.refused > 100, JSON.stringify(counts));
});

t.test('JSON.parse and the YAML parser read JSON alike, and it is printed as it came', async (t) => {
  const value = fc.jsonValue({ maxDepth: 3, stringUnit: 'binary' });
  const property = fc.property(value, fc.json(), fc.constantFrom('', ' ', '\t'), (data, text, indent) => {
    const json = JSON.stringify({ data, text, odd: 'ODD' }, null, indent).replace('"ODD"', '1.0');
    const [[document], [asYaml]] = [documentsOf(json), parseYaml(sourceOf(json))];
    deepStrictEqual([document.tree, document.root.data], [undefined, asYaml.root.data]);
    deepStrictEqual(toJson(document.root.data, indent), json.replace(/"(\\.|[^"])*"/g, printable));
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 300 }));
});

t.test('an edit of JSON keeps the spelling of numbers, the indentation and the line ends', async (t) => {
  const numbers = '"n":[9007199254740993,1.10,1E3,-0,1e999,7],"1.0":"2.0 \\" 3.0","__proto__":{"a":0.50}';
  t.equal(withKey(`{${numbers}}`), `{${numbers},"new":["x"]}`);
  t.equal(withKey('{\r\n\t"a": []\r\n}'), '{\r\n\t"a": [],\r\n\t"new": [\r\n\t\t"x"\r\n\t]\r\n}');
});

t.test('a message about JSON has the line of its object, and the path', async (t) => {
  const [, { root }] = documentsOf('{}\n\n{"items": [\n{"args": 5}]}');
  t.throws(() => root.get('items').items()[0].get('args').items(), {
    message: 'in:3: items[0].args: this must be a list',
  });
});

t.test('text that only looks like JSON is read as YAML', async (t) => {
  t.equal(withKey('{a: 1.10} # note'), '{a: 1.10, new: [x]} # note');
  t.equal(withKey('{"a": b,}'), '{"a": b, "new": ["x"],}');
  t.equal(documentsOf('{"a": 1}\n---\n{"a": 2}\n---\nb: 3\n').length, 3);
  t.throws(() => documentsOf('{"a": 1}\n{"a": 1,\n "b" 2}\n'), /in:3: not valid YAML or JSON/);
});

t.test('a key that JSON repeats is kept, and refused where it is read', async (t) => {
  const text = '{"a": 1,\n"b": {"a": 2},\n"a": 3}';
  t.equal(withKey(text), '{"a": 1,\n"b": {"a": 2},\n"a": 3,\n"new": ["x"]}');
  t.equal(rootOf(text).get('b', 'a').text(), '2');
  t.throws(() => rootOf(text).get('a'), /in:3: "a" is set twice/);
});

t.test('YAML keeps the order of keys that are numbers, and the text of every scalar', async (t) => {
  const entries = rootOf('b: ~\n2: 1.10\n1: !!int "7"\n__proto__: no\n').entries();
  t.strictSame(
    entries.map(({ name, value }) => `${name}=${value.text()}`),
    ['b=~', '2=1.10', '1=7', '__proto__=no'],
  );
});

t.test('nesting counts in JSON, and through aliases', async (t) => {
  const nested = (inner, depth) => '['.repeat(depth) + inner + ']'.repeat(depth);
  t.throws(() => documentsOf(`{"a":\n${nested('1', 100_000)}}`), /in:2: this is nested more than 200 deep/);
  t.throws(() => documentsOf(`a: &a ${nested('1', 150)}\nb: ${nested('*a', 150)}`), /in:2: this is nested more/);
});

t.test('merges count against the limit on aliases, and a string may have millions of escapes', async (t) => {
  const keys = Array.from({ length: 8000 }, (_, index) => `k${index}`).join();
  t.throws(() => documentsOf(`a: ${'{<<: '.repeat(150)}{${keys}}${'}'.repeat(150)}`), /more than 16 MiB/);
  t.equal(
    rootOf(`{"a": "${'\\n'.repeat(7e6)}"}`)
      .get('a')
      .text().length,
    7e6,
  );
});

t.test('the first error of a long list is the one that is shown', async (t) => {
  const items = '- [a, b]\n'.repeat(2000);
  t.throws(() => documentsOf(`${items}- [a,, b]\n${items}- "\\q"\n`), /in:2001: not valid YAML/);
  t.throws(() => documentsOf(`a: "\\q"\nb:\n${items}- [a,, b]\n${items}`), /in:1: not valid YAML/);
  t.throws(() => documentsOf(`a: 1\n---\n${items}- *none\n${items}`), /in:2003: \*none has no &none/);
});

t.test('the check of an edit sees one wrong value in a long list', async (t) => {
  const textWith = (item) =>
    `items:\n- &first {a: x}\n${'- {a: x}\n'.repeat(1000)}- ${item}\n${'- *first\n'.repeat(1000)}`;
  const expected = rootOf(textWith('{a: [1, x]}')).data;
  t.strictSame(expected.items[1001], { a: [1, 'x'] });
  t.equal(readsAs(textWith('{"a": [1, "x"]}'), expected), true);
  for (const item of ['{a: ["1", x]}', '{a: [1]}', '{a: [1, x], b: x}', '{b: [1, x]}', '{a: [1, x}', 'x\n---']) {
    t.equal(readsAs(textWith(item), expected), false, item);
  }
  t.equal(readsAs('{"a": 1.0}', { a: new Bare('1.0') }), true);
  t.equal(readsAs('{"a": "1.0"}', { a: new Bare('1.0') }), false);
  t.equal(readsAs('{"a": 1}', { a: new Bare('1.0') }), false);
});

t.test('a line end belongs to the line that it ends', async (t) => {
  const source = sourceOf('a\n\nb\n');
  t.strictSame(
    [0, 1, 2, 3, 4, 5].map((offset) => placeOf(source, offset)),
    ['in:1', 'in:1', 'in:2', 'in:3', 'in:3', 'in:4'],
  );
});

t.test('an edit of JSON keeps its margin, and control characters stay escaped', async (t) => {
  t.equal(withKey('  {\n \n    "a": "\\u009b"\n  }'), '{\n    "a": "\\u009b",\n    "new": [\n      "x"\n    ]\n  }');
});

t.test('a key is repeated however it is spelt', async (t) => {
  t.throws(() => rootOf('{"a": 1, "\\u0061": 2}').get('a'), /"a" is set twice/);
});

t.test(
  'JSON that is too large for YAML may stand between lines of ---, and an error in it quotes nothing',
  async (t) => {
    const large = (value) => `{"a": [${'1,'.repeat(400_000)}1],\n"password": ${value}}`;
    t.strictSame(
      documentsOf(`---\n${large('"x"')}\n---\nb: 1\n`).map(({ root }) => root.keys()),
      [['a', 'password'], ['b']],
    );
    t.throws(
      () => documentsOf(large('hunter2')),
      /in:\d: not valid JSON, and too large to be read as YAML: correct it$/,
    );
  },
);

t.test('a template is refused where it is read or its document is edited, and passes elsewhere', async (t) => {
  for (const [line, message] of [
    ['{{ x }}', /in:2: this is a template/],
    ['{? [a, b]}', /in:2: a key must be text/],
    ['{<<: hello}', /in:2: << must be KEY: VALUE pairs/],
  ]) {
    const text = `kind: ConfigMap\ndata: ${line}\n`;
    t.equal(rootOf(text).get('kind').text(), 'ConfigMap');
    t.throws(() => rootOf(text).get('data').keys(), message);
    t.throws(() => rootOf(text).get('data').text(), message);
    t.throws(() => withKey(text), message);
    t.throws(() => [...parseYaml(sourceOf(text))], message);
  }
});
