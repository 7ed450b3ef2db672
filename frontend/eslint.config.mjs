import typescript from 'typescript-eslint';

export default [
  ...typescript.configs.recommendedTypeChecked,
  {
    languageOptions: { parserOptions: { projectService: true } },
    // Lumino's signals take a method and its `this` as two arguments.
    rules: { '@typescript-eslint/unbound-method': 'off' }
  }
];
