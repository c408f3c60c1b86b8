package option

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestOnlyTheMessageIsTranslated(t *testing.T) {
	err := Errorf("%s: %w: raise --max-record or use --format parquet, not --quote none", "--state.csv", fs.ErrInvalid)
	const want = "--state.csv: invalid argument: raise codec.Options.MaxRecord or use codec.Parquet, not codec.Options.Quote none"
	if err.Error() != want || !errors.Is(err, fs.ErrInvalid) {
		t.Errorf("got %q", err)
	}
}

// notLibrary matches the files whose messages only the command's users see.
var notLibrary = regexp.MustCompile(`_test\.go$|/(cmd|bench|soak|internal/(app|testutil|base/option|query/(expr|plan|steps)))/`)

func TestNoMessageOfTheLibraryNamesAFlag(t *testing.T) {
	anyFlag := regexp.MustCompile(`[ "(]--[a-z][a-z0-9-]+`)
	const root = "../../.."
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" || notLibrary.MatchString(filepath.ToSlash(path)) {
			return err
		}
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, path, nil, 0)
		if err != nil {
			return err
		}
		ast.PreorderStack(file, nil, func(node ast.Node, parents []ast.Node) bool {
			literal, ok := node.(*ast.BasicLit)
			if !ok || !anyFlag.MatchString(literal.Value) || isNoFlagOfOurs(literal.Value) {
				return true
			}
			// The advice in these files is translated where it is used.
			if !isTranslated(parents) && !slices.Contains([]string{"signature.go", "join.go", "tablesource.go"}, filepath.Base(path)) {
				t.Errorf("%v: the message does not go through this package", files.Position(node.Pos()))
			}
			if left := anyFlag.FindString(Text(literal.Value)); left != "" {
				t.Errorf("%v:%s has no Go name", files.Position(node.Pos()), left)
			}
			return true
		})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// isNoFlagOfOurs knows flags of the nats and tar commands, and the suffixes of S3's directory buckets.
func isNoFlagOfOurs(literal string) bool {
	return strings.Contains(literal, "--allow-batch") || strings.Contains(literal, "tar --hard-dereference") || strings.HasSuffix(literal, `-s3"`)
}

func isTranslated(parents []ast.Node) bool {
	for _, parent := range parents {
		if call, ok := parent.(*ast.CallExpr); ok {
			if selector, ok := call.Fun.(*ast.SelectorExpr); ok {
				if name, ok := selector.X.(*ast.Ident); ok && name.Name == "option" {
					return true
				}
			}
		}
	}
	return false
}
