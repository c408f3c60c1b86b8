package spec

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Files returns the YAML files that --config names now, in place of each folder those that it
// holds. Without that flag it returns one empty name.
func (f *Flags) Files() (files []string, err error) {
	if len(f.files) == 0 {
		return []string{""}, nil
	}
	for _, path := range f.files {
		if path == "" {
			return nil, errors.New("--config needs a value")
		}
		if !isFolder(path) {
			files = append(files, path)
			continue
		}
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, fmt.Errorf("--config: %w", err)
		}
		for _, entry := range entries {
			if file := filepath.Join(path, entry.Name()); IsYAML(file) && entry.Name()[0] != '.' && !isSchema(file) {
				files = append(files, file)
			}
		}
	}
	return files, nil
}

// IsYAML reports whether a path is named like a YAML file.
func IsYAML(path string) bool {
	return slices.Contains([]string{".yaml", ".yml"}, strings.ToLower(filepath.Ext(path)))
}

// isSchema reports whether a file is one for --schema, which may lie beside its pipeline.
func isSchema(file string) bool {
	content, _ := os.ReadFile(file) // loading it as a pipeline reports why it cannot be read
	return fieldsKey().Match(content)
}

var fieldsKey = lazyRegexp(`(?m)^\x{feff}?fields:`)

// Several reports whether --config names a folder or more than one file.
func (f *Flags) Several() bool { return len(f.files) > 1 || f.HasFolder() }

// HasFolder reports whether --config names a folder.
func (f *Flags) HasFolder() bool { return slices.ContainsFunc(f.files, isFolder) }

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// NoFiles returns the error for a --config that names only folders without pipelines.
func (f *Flags) NoFiles() error {
	return fmt.Errorf("--config: there is no pipeline's .yaml or .yml file in %s", strings.Join(f.files, ", "))
}

// stateBelow returns the state of one pipeline, given the --state of several.
func stateBelow(shared, name string) string {
	if IsNATS(shared) {
		return shared + "-" + name
	}
	return strings.TrimSuffix(shared, "/") + "/" + name
}
