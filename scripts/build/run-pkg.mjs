// pkg's builder of single executables needs a newer Node than the build does, so the pinned one runs this file.
import sea from '@yao-pkg/pkg/lib-es5/sea.js';

const { entry, options } = JSON.parse(process.argv[2]);
await sea.default(entry, options);
