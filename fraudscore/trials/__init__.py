"""Setting a second model beside the live one: its scores, its share and their comparison."""
