import { type Option, OPTIONS } from '../../lib/config/options.js';
import { EXTENSION_KEY, PROCESS_OPTIONS } from '../../lib/up/file/keys.js';
import { OWN_NAME } from '../../lib/up/plan.js';

type Schema = Record<string, unknown>;

/** A number or a boolean is read as the text that it was written with. */
const TEXT = { anyOf: [{ type: 'string' }, { type: 'number' }, { type: 'boolean' }] };
const text = { $ref: '#/definitions/text' };
const texts = { anyOf: [text, { type: 'array', items: text }] };
const closed = { type: 'object', patternProperties: { [EXTENSION_KEY.source]: true }, additionalProperties: false };

export function upSchema(): Schema {
  const process = {
    ...closed,
    required: ['command'],
    properties: {
      command: {
        description: 'A list of words, or one string that is split as a shell quotes. No shell runs.',
        anyOf: [text, { type: 'array', items: text, minItems: 1 }],
      },
      env: {
        description: 'Variables to add to those of up.',
        type: 'object',
        additionalProperties: { anyOf: [text, { type: 'null' }] },
      },
      cwd: { description: 'The working directory, relative to this file.', allOf: [text] },
      ...Object.fromEntries(PROCESS_OPTIONS.map((name) => [name, optionSchema(OPTIONS[name])])),
    },
  };
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'The processes of epitaph up',
    ...closed,
    required: ['processes'],
    dependencies: { sidecars: ['keystones'] },
    properties: {
      $schema: { type: 'string' },
      keystones: optionSchema(OPTIONS.keystones),
      sidecars: optionSchema(OPTIONS.sidecars),
      processes: {
        description: 'What to run, by name.',
        type: 'object',
        minProperties: 1,
        propertyNames: { pattern: '^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$', not: { const: OWN_NAME } },
        additionalProperties: process,
      },
    },
    definitions: { text: TEXT },
  };
}

function optionSchema({ shape, placeholder, help, default: fallback, defaultNote = fallback }: Option): Schema {
  const description = `${placeholder}: ${help}${defaultNote === undefined ? '' : ` Default: ${defaultNote}.`}`;
  if (shape !== 'single') return { description, ...texts };
  const isChoice = /^[a-z-]+(\|[a-z-]+)+$/.test(placeholder);
  return isChoice ? { description, enum: placeholder.split('|') } : { description, allOf: [text] };
}
