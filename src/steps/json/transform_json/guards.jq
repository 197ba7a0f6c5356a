# jaq's own functions of these names keep all their keys in memory that no limit sees.
# These stand in front of them.
def _sort_by(f): sort_by([f]);
def sort_by(f): _sort_by(f);
def _group_by(f): group_by([f]);
def group_by(f): _group_by(f);
def _min_by(f): min_by_or_empty([f]);
def min_by_or_empty(f): _min_by(f);
def _max_by(f): max_by_or_empty([f]);
def max_by_or_empty(f): _max_by(f);
